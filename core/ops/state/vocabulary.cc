#include "core/ops/state/vocabulary.h"

#include <numeric>

#include "core/base/file.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// Columns besides those that the delimiter separates.
constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

std::vector<std::string_view> SplitLines(std::string_view text, int64_t limit) {
  std::vector<std::string_view> lines;
  // To TensorFlow, a last carriage return on its own is the end of the file, not an empty line.
  while (!text.empty() && text != "\r" && std::ssize(lines) != limit) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    Require(!line.empty(), "line ", lines.size() + 1, " is empty");
    lines.push_back(line);
  }
  return lines;
}

std::string_view Field(std::string_view line, int64_t column, char delimiter, int64_t number) {
  if (column == kWholeLine) return line;
  for (int64_t i = 0; i < column; ++i) {
    const size_t end = line.find(delimiter);
    Require(end != std::string_view::npos, "line ", number, " has ", i + 1, " columns, but column ",
            column, " is needed");
    line.remove_prefix(end + 1);
  }
  return line.substr(0, line.find(delimiter));
}

Tensor ReadColumn(std::span<const std::string_view> lines, int64_t column, DType dtype,
                  const Attrs& attrs) {
  const int64_t offset = attrs.Int("offset");
  const Shape shape{std::ssize(lines)};
  if (column == kLineNumber) {
    Require(dtype == DType::kInt64, "line numbers are int64, but the table holds ", dtype);
    Tensor numbers(dtype, shape);
    std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.size(), offset);
    return numbers;
  }
  Require(Contains(kIndices | Types(DType::kString) | (column == kWholeLine ? 0 : kFloats), dtype),
          "cannot read ", dtype, " from column ", column);
  const char delimiter = attrs.String("delimiter")[0];
  Tensor fields(DType::kString, shape);
  for (int64_t i = 0; i < fields.size(); ++i) {
    fields.data<TString>()[i] = Field(lines[i], column, delimiter, i + 1);
  }
  if (dtype == DType::kString) return fields;
  Tensor numbers = CallOp1("StringToNumber", {fields}, {{"out_type", dtype}});
  // TensorFlow offsets parsed numbers of this dtype alone.
  if (dtype == DType::kInt32) {
    for (int32_t& number : numbers.values<int32_t>()) number += static_cast<int32_t>(offset);
  }
  return numbers;
}

}  // namespace

std::pair<Tensor, Tensor> ReadVocabulary(const std::string& path, const Attrs& attrs,
                                         DType key_dtype, DType value_dtype) {
  const std::string& delimiter = attrs.String("delimiter");
  Require(delimiter.size() == 1, "the delimiter must be one byte, but is '", delimiter, "'");
  Require(!path.empty(), "the vocabulary's file name is empty");
  const std::string text = ReadWholeFile(path);
  try {
    const int64_t size = attrs.Int("vocab_size");
    const std::vector<std::string_view> lines = SplitLines(text, size);
    Require(size == -1 || size == std::ssize(lines), "vocab_size is ", size,
            ", but there are only ", lines.size(), " lines");
    if (lines.empty()) Fail(Code::kOutOfRange, "there is no line to read");
    return {ReadColumn(lines, attrs.Int("key_index"), key_dtype, attrs),
            ReadColumn(lines, attrs.Int("value_index"), value_dtype, attrs)};
  } catch (Error& error) {
    error.AddContext(StrCat("vocabulary '", path, "'"));
    throw;
  }
}

}  // namespace tenon
