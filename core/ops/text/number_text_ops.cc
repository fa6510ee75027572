// Numbers to text and back: AsString, StringToNumber and DecodeCSV.
#include <charconv>

#include "core/base/memory_budget.h"
#include "core/ops/array/indexing.h"
#include "core/ops/text/numbers.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

// Writes element `index` of `values` by a printf format. The format is empty for a plain integer.
using Formatter = void (*)(const std::string& format, const void* values, int64_t index,
                           std::string& out);

template <typename T>
void FormatElement(const std::string& format, const void* values, int64_t index, std::string& out) {
  const T& value = static_cast<const T*>(values)[index];
  if constexpr (std::is_same_v<T, bool>) {
    out = value ? "true" : "false";
  } else if constexpr (std::is_same_v<T, TString>) {
    if (format.empty()) {
      out = value.view();
    } else {
      AppendFormatted(out, format.c_str(), std::string(value.view()).c_str());
    }
  } else if constexpr (std::is_integral_v<T>) {
    const std::conditional_t<std::is_signed_v<T>, long long, unsigned long long> wide = value;
    if (format.empty()) {
      char digits[24];
      out.assign(digits, std::to_chars(digits, std::end(digits), wide).ptr);
    } else {
      AppendFormatted(out, format.c_str(), wide);
    }
  } else if constexpr (Contains(kComplexes, kDTypeOf<T>)) {
    AppendFormatted(out, format.c_str(), value.real(), value.imag());
  } else {
    AppendFormatted(out, format.c_str(), static_cast<double>(value));
  }
}

std::string PrintfFormat(const Attrs& attrs, DType dtype) {
  const int64_t precision = attrs.Int("precision");
  const int64_t width = attrs.Int("width");
  const bool scientific = attrs.Bool("scientific");
  const bool shortest = attrs.Bool("shortest");
  const std::string& fill = attrs.String("fill");
  const bool is_fractional = Contains(kFloats | kHalves | kComplexes, dtype);
  Require(is_fractional || dtype == DType::kString || (precision < 0 && !scientific && !shortest),
          "precision, scientific and shortest do not apply to ", dtype);
  Require(!scientific || !shortest, "scientific and shortest cannot both be set");
  Require(fill.empty() || (fill.size() == 1 && fill.find_first_of(" +-0#") == 0),
          "fill must be empty, a space or one of +-0#, but is ", Quoted{fill});

  std::string format = "%" + fill;
  if (width > 0) format += std::to_string(width);
  if (precision >= 0) format += StrCat('.', precision);
  if (dtype == DType::kString) return width > 0 ? format + 's' : "";
  if (!is_fractional) {
    constexpr TypeSet kSigned = kIndices | Types(DType::kInt8, DType::kInt16);
    return format == "%" ? "" : format + (Contains(kSigned, dtype) ? "lld" : "llu");
  }
  format += "fge"[static_cast<int>(shortest) + 2 * static_cast<int>(scientific)];
  return Contains(kComplexes, dtype) ? StrCat('(', format, ',', format, ')') : format;
}

Kernel AsStringCpu(const BindContext& c) {
  constexpr TypeSet kTypes = kNumeric | Types(DType::kBool, DType::kString);
  const Formatter formatter =
      Dispatch<kTypes>(c.dtype(0), []<typename T>() -> Formatter { return FormatElement<T>; });
  // printf would take seconds, and memory of its own, to find out that the result is too long.
  const int64_t digits = c.dtype(0) == DType::kString ? 0 : c.attrs().Int("precision");
  const int64_t length = std::max({c.attrs().Int("width"), digits, int64_t{0}});
  return [formatter, length, format = PrintfFormat(c.attrs(), c.dtype(0))](Step& s) {
    if (s.input(0).size() > 0 && length <= INT32_MAX) MemoryCharge::RequireRoom(length);
    ParallelFor(s.input(0).size(), format.empty() ? 20 : 200, [&](int64_t begin, int64_t end) {
      std::string text;
      for (int64_t i = begin; i < end; ++i) {
        text.clear();
        formatter(format, s.in(0), i, text);
        SetText(s.out<TString>(0)[i], text);
      }
    });
  };
}

void StringToNumber(Step& s) {
  const auto* in = s.in<TString>(0);
  Tensor& out = s.output(0);
  ParallelFor(out.size(), 25, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Require(ParseNumber(in[i], out.dtype(), out.data(), i), "cannot read ", Quoted{in[i]}, " as ",
              out.dtype());
    }
  });
}

void DecodeCsvShape(ShapeContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) {
    const Shape fallback = c.InputWithMaxRank(i, 1);
    Require(fallback.num_elements() <= 1, c.InputName(i),
            " must hold at most one value, but has shape ", fallback);
    c.SetOutput(i - 1, c.Input(0));
  }
}

class CsvDecoder {
 public:
  explicit CsvDecoder(const BindContext& c)
      : use_quotes_(c.attrs().Bool("use_quote_delim")),
        missing_(c.attrs().String("na_value")),
        columns_(c.attrs().Ints("select_cols")) {
    const std::string& delimiter = c.attrs().String("field_delim");
    Require(delimiter.size() == 1, "field_delim must be one byte, but is ", Quoted{delimiter});
    delimiter_ = delimiter[0];
    Require(columns_.empty() || columns_.size() == c.num_outputs(), "select_cols names ",
            columns_.size(), " columns, but there are ", c.num_outputs(), " outputs");
    for (size_t i = 0; i < columns_.size(); ++i) {
      Require(columns_[i] > (i == 0 ? -1 : columns_[i - 1]),
              "select_cols must be non-negative and increasing, but is ", columns_);
    }
  }

  void operator()(Step& s) const {
    ParallelFor(s.input(0).size(), 30.0 * s.num_outputs(), [&](int64_t begin, int64_t end) {
      std::string unquoted;
      for (int64_t row = begin; row < end; ++row) DecodeRecord(s, row, unquoted);
    });
  }

 private:
  void DecodeRecord(Step& s, int64_t row, std::string& unquoted) const {
    std::string_view rest = s.in<TString>(0)[row];
    const bool ends_with_empty_field = rest.ends_with(delimiter_);
    int64_t column = 0;
    int64_t found = 0;
    const auto accept = [&](std::string_view field) {
      if (columns_.empty() || columns_[found] == column) {
        if (found < s.num_outputs()) Store(s, row, static_cast<int>(found), field);
        ++found;
      }
      ++column;
    };
    const auto wants_more = [&] { return columns_.empty() || found < columns_.size(); };
    while (!rest.empty() && wants_more()) {
      if (rest[0] == '\n' || rest[0] == '\r') {
        rest.remove_prefix(1);
      } else {
        accept(use_quotes_ && rest[0] == '"' ? TakeQuoted(rest, unquoted) : TakePlain(rest));
      }
    }
    if (ends_with_empty_field && wants_more()) accept("");
    Require(found == s.num_outputs(), "expected ", s.num_outputs(), " fields, but record ", row,
            " has ", found);
  }

  // These remove one field and its delimiter from `rest`.
  std::string_view TakePlain(std::string_view& rest) const {
    size_t size = 0;
    for (; size < rest.size() && rest[size] != delimiter_; ++size) {
      const char c = rest[size];
      Require(c != '\n' && c != '\r' && (c != '"' || !use_quotes_),
              "an unquoted field cannot hold a quote or a line break: ", Quoted{rest});
    }
    const std::string_view field = rest.substr(0, size);
    rest.remove_prefix(std::min(size + 1, rest.size()));
    return field;
  }

  std::string_view TakeQuoted(std::string_view& rest, std::string& unquoted) const {
    unquoted.clear();
    for (size_t i = 1; i < rest.size(); ++i) {
      if (rest[i] == '"') {
        if (++i == rest.size() || rest[i] == delimiter_) {
          rest.remove_prefix(std::min(i + 1, rest.size()));
          return unquoted;
        }
        Require(rest[i] == '"', "a quote inside a field must be doubled: ", Quoted{rest});
      }
      unquoted += rest[i];
    }
    Fail(Code::kInvalidArgument, "a quoted field has no closing quote: ", Quoted{rest});
  }

  void Store(Step& s, int64_t row, int output, std::string_view field) const {
    Tensor& out = s.output(output);
    if (field.empty() || field == missing_) {
      const Tensor& fallback = s.input(output + 1);
      Require(fallback.size() == 1, "field ", output, " has no default, but record ", row,
              " lacks it");
      CopyElements(out.dtype(), out.data() + row * SizeOf(out.dtype()), fallback.data(), 1);
    } else if (out.dtype() == DType::kString) {
      SetText(out.data<TString>()[row], field);
    } else {
      Require(ParseNumber(field, out.dtype(), out.data(), row), "field ", output, " of record ",
              row, " is not a valid ", out.dtype(), ": ", Quoted{field});
    }
  }

  char delimiter_;
  bool use_quotes_;
  std::string_view missing_;
  std::span<const int64_t> columns_;
};

constexpr OpSpec kOps[] = {
    {.signature = "AsString(input: T) -> (output: string)",
     .attrs = "T: {float32, float64, int32, uint8, int16, int8, int64, bfloat16, uint16, float16, "
              "uint32, uint64, complex64, complex128, bool, variant, string}; precision: int = -1; "
              "scientific: bool = false; shortest: bool = false; width: int = -1; "
              "fill: string = ''",
     .shape = SameShapeAsInput,
     .cpu = AsStringCpu},
    {.signature = "StringToNumber(string_tensor: string) -> (output: out_type)",
     .attrs = "out_type: {float32, float64, int32, int64, uint32, uint64} = float32",
     .shape = SameShapeAsInput,
     .cpu = Always<StringToNumber>},
    {.signature = "DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE)",
     .attrs = "OUT_TYPE: list({float32, float64, int32, int64, string}) >= 1; "
              "field_delim: string = ','; use_quote_delim: bool = true; na_value: string = ''; "
              "select_cols: list(int) = []",
     .shape = DecodeCsvShape,
     .cpu = [](const BindContext& c) -> Kernel { return CsvDecoder(c); }},
};

}  // namespace

OpList NumberTextOps() { return kOps; }

}  // namespace tenon
