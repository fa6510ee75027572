#include "bindings/cli/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "bindings/cli/elements.h"
#include "bindings/cli/support.h"

namespace tenon::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  TF_DataType type;
};

// The first entry for a code is the one that is read.
constexpr TypeCode kTypeCodes[] = {
    {"b1", TF_BOOL},      {"i1", TF_INT8},        {"i2", TF_INT16},  {"i4", TF_INT32},
    {"i8", TF_INT64},     {"u1", TF_UINT8},       {"u2", TF_UINT16}, {"u4", TF_UINT32},
    {"u8", TF_UINT64},    {"f2", TF_HALF},        {"f4", TF_FLOAT},  {"f8", TF_DOUBLE},
    {"c8", TF_COMPLEX64}, {"c16", TF_COMPLEX128}, {"i1", TF_QINT8},  {"i2", TF_QINT16},
    {"i4", TF_QINT32},    {"u1", TF_QUINT8},      {"u2", TF_QUINT16}};

struct Header {
  TF_DataType type = TF_STRING;
  char kind = 0;
  size_t item_bytes = 0;
  size_t swapped_bytes = 1;  // The width of the big-endian words in an item, or 1 if it has none.
  bool fortran_order = false;
  Dims dims;
};

std::string_view Take(std::string_view& bytes, size_t size) {
  if (bytes.size() < size) Fail("the file ends inside its header");
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

int64_t ParseSize(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int64_t size = -1;
  std::from_chars(text.data(), text.data() + text.size(), size);
  if (size < 0) Fail("expected a size in the header, but found '", text, "'");
  return size;
}

// The header is a Python dict. Returns it from the start of the key's value.
std::string_view Field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) Fail("the header has no '", key, "'");
  return header.substr(start);
}

void ParseType(std::string_view field, Header& header) {
  const std::string_view descr = field.substr(1, field.find(field[0], 1) - 1);
  if (field[0] == '[') Fail("the array has named fields, which a tensor cannot have");
  if (descr.size() >= 2 && descr[1] == 'O') {
    Fail("the array holds pickled Python objects; save strings with array.astype(bytes)");
  }
  if (descr.size() < 3) Fail("'", descr, "' is not a NumPy dtype");
  header.kind = descr[1];
  if (header.kind != 'S' && header.kind != 'U') {
    const auto* found = std::ranges::find(kTypeCodes, descr.substr(1), &TypeCode::code);
    if (found == std::end(kTypeCodes)) Fail("a tensor cannot have NumPy's dtype '", descr, "'");
    header.type = found->type;
  }
  header.item_bytes = ElementCount({ParseSize(descr.substr(2)), header.kind == 'U' ? 4 : 1});
  if (descr[0] != '>' || header.kind == 'S') return;
  header.swapped_bytes = header.kind == 'U' ? 4 : header.item_bytes / (header.kind == 'c' ? 2 : 1);
}

// Removes the header from `bytes`.
Header ParseHeader(std::string_view& bytes) {
  if (bytes.starts_with("PK")) Fail("it is an .npz archive; save each array with numpy.save");
  if (!bytes.starts_with(kMagic)) Fail("it does not start as a .npy file does");
  const int version = Take(bytes, kMagic.size() + 2)[kMagic.size()];
  if (version < 1 || version > 3) Fail("expected format version 1 to 3, but found ", version);
  uint32_t length = 0;
  Take(bytes, version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof length);
  const std::string_view text = Take(bytes, length);

  Header header;
  ParseType(Field(text, "descr"), header);
  header.fortran_order = Field(text, "fortran_order").starts_with("True");
  const std::string_view shape = Field(text, "shape").substr(1);
  for (const std::string& size : Split(shape.substr(0, shape.find(')')), ',')) {
    if (size.find_first_not_of(' ') != std::string::npos) header.dims.push_back(ParseSize(size));
  }
  return header;
}

// Where the file keeps the element at row-major position `index`.
int64_t PositionInFile(const Header& header, int64_t index) {
  if (!header.fortran_order) return index;
  int64_t position = 0;
  for (auto dim = header.dims.rbegin(); dim != header.dims.rend(); ++dim) {
    position = position * *dim + index % *dim;
    index /= *dim;
  }
  return position;
}

std::string Utf32ToUtf8(std::string_view bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint32_t)) {
    uint32_t point = 0;
    std::memcpy(&point, &bytes[i], sizeof point);
    if (point > 0x10ffff) Fail("a string holds ", point, ", which is not a Unicode character");
    const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
    text += static_cast<char>(kLeads[tail] | point >> 6 * tail);
    for (int k = tail - 1; k >= 0; --k) text += static_cast<char>(0x80 | (point >> 6 * k & 0x3f));
  }
  return text;
}

// Returns the dtype's description and the elements' bytes.
std::pair<std::string, std::string> Encode(const TF_Tensor* tensor) {
  if (TF_TensorType(tensor) != TF_STRING) {
    const auto* found = std::ranges::find(kTypeCodes, TF_TensorType(tensor), &TypeCode::type);
    if (found == std::end(kTypeCodes)) Fail("a .npy file cannot hold ", Describe(tensor));
    const auto* data = static_cast<const char*>(TF_TensorData(tensor));
    return {Concat("<", found->code), std::string(data, TF_TensorByteSize(tensor))};
  }
  const std::span cells(static_cast<TF_TString*>(TF_TensorData(tensor)),
                        TF_TensorElementCount(tensor));
  size_t width = 1;
  for (const TF_TString& cell : cells) width = std::max(width, TF_TString_GetSize(&cell));
  std::string data;
  for (const TF_TString& cell : cells) {
    data.append(TF_TString_GetDataPointer(&cell), TF_TString_GetSize(&cell));
    data.append(width - TF_TString_GetSize(&cell), '\0');
  }
  return {Concat("|S", width), std::move(data)};
}

}  // namespace

Owned<TF_Tensor> ParseNpy(std::string_view bytes) {
  const Header header = ParseHeader(bytes);
  const int64_t count = ElementCount(header.dims);
  // NumPy gives even empty strings a byte each, so a file's size bounds its count.
  const int64_t expected = ElementCount({count, std::max<int64_t>(header.item_bytes, 1)});
  if (bytes.size() < expected) {
    Fail("expected ", expected, " bytes after the header, but found ", bytes.size());
  }

  Owned<TF_Tensor> tensor = Allocate(header.type, header.dims);
  auto* data = static_cast<char*>(TF_TensorData(tensor.get()));
  std::string item;
  for (int64_t i = 0; i < count; ++i) {
    item = bytes.substr(PositionInFile(header, i) * header.item_bytes, header.item_bytes);
    for (auto word = item.begin(); word != item.end(); word += header.swapped_bytes) {
      std::reverse(word, word + header.swapped_bytes);
    }
    if (header.type == TF_STRING) {
      if (header.kind == 'U') item = Utf32ToUtf8(item);
      SetElement(tensor.get(), i, item.substr(0, item.find_last_not_of('\0') + 1));
    } else if (header.type == TF_BOOL) {
      data[i] = item[0] != 0 ? 1 : 0;
    } else {
      item.copy(data + i * header.item_bytes, header.item_bytes);
    }
  }
  return tensor;
}

std::string FormatNpy(Owned<TF_Tensor> tensor) {
  if (TF_TensorType(tensor.get()) == TF_BFLOAT16) tensor = Convert(std::move(tensor), TF_FLOAT);
  const auto [descr, data] = Encode(tensor.get());
  std::string header = Concat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (");
  for (const int64_t dim : DimsOf(tensor.get())) header += Concat(dim, ",");
  header += ")}";

  // The version and the header's length take four bytes, and the elements start at a multiple
  // of 64.
  constexpr size_t kAlignment = 64;
  header.append(kAlignment - 1 - (kMagic.size() + 4 + header.size()) % kAlignment, ' ') += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + version_and_length + header + data;
}

}  // namespace tenon::cli
