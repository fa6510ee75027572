#include "bindings/cli/json.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "bindings/cli/elements.h"
#include "bindings/cli/support.h"

namespace tenon::cli {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxRank = 254;
constexpr std::string_view kBase64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string EncodeBase64(std::string_view bytes) {
  std::string text;
  uint32_t pending = 0;
  int bits = 0;
  for (const char byte : bytes) {
    pending = pending << 8 | static_cast<uint8_t>(byte);
    for (bits += 8; bits >= 6; bits -= 6) text += kBase64[pending >> (bits - 6) & 63];
  }
  if (bits > 0) text += kBase64[pending << (6 - bits) & 63];
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::string DecodeBase64(std::string_view text) {
  std::string bytes;
  uint32_t pending = 0;
  int bits = 0;
  for (const char letter : text) {
    if (letter == '=' || letter == '\n' || letter == '\r') continue;
    const size_t value = kBase64.find(letter == '-' ? '+' : letter == '_' ? '/' : letter);
    if (value == std::string_view::npos) Fail("'", letter, "' is not a letter of base64");
    pending = pending << 6 | value;
    for (bits += 6; bits >= 8; bits -= 8) bytes += static_cast<char>(pending >> (bits - 8));
  }
  return bytes;
}

Json Parse(std::string_view text) {
  const bool is_wide = text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0');
  if (is_wide || text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    Fail("the text is UTF-16; save it as UTF-8");
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It starts with the library's own code.
    // Python's json module writes these bare.
    const bool has_special = text.find("NaN") != std::string_view::npos ||
                             text.find("Infinity") != std::string_view::npos;
    Fail("not valid JSON: ", message.substr(message.find(' ') + 1),
         has_special ? " (NaN and Infinity need quotes)" : "");
  }
}

bool IsComplex(TF_DataType type) { return type == TF_COMPLEX64 || type == TF_COMPLEX128; }

Element ToElement(const Json& value, TF_DataType type) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) {
    if (type != TF_STRING && value == "NaN") return NAN;
    if (type != TF_STRING && value == "Infinity") return INFINITY;
    if (type != TF_STRING && value == "-Infinity") return -INFINITY;
    return value.get<std::string>();
  }
  if (value.contains("b64") && value["b64"].is_string()) {
    return DecodeBase64(value["b64"].get<std::string>());
  }
  Fail("expected ", TN_DataTypeName(type), ", but found a JSON ", value.type_name());
}

void Flatten(const Json& value, std::span<const int64_t> dims, std::vector<const Json*>& leaves) {
  if (dims.empty()) {
    leaves.push_back(&value);
    return;
  }
  if (!value.is_array() || value.size() != dims[0]) {
    Fail("the arrays are ragged: expected one of ", dims[0], " items, but found ",
         value.is_array() ? Concat("one of ", value.size()) : Concat("a JSON ", value.type_name()));
  }
  for (const Json& item : value) Flatten(item, dims.subspan(1), leaves);
}

Owned<TF_Tensor> ToTensor(const Json& value, const TN_TensorInfo& info) {
  Dims dims;
  for (const Json* level = &value; level->is_array(); level = &level->front()) {
    if (dims.size() > kMaxRank) Fail("the arrays nest more than ", kMaxRank, " deep");
    dims.push_back(static_cast<int64_t>(level->size()));
    if (level->empty()) break;
  }
  std::vector<const Json*> leaves;
  Flatten(value, dims, leaves);

  const bool in_pairs = IsComplex(info.type) && !leaves.empty();
  if (in_pairs && (dims.empty() || dims.back() != 2)) Fail("a complex number must be [real, imag]");
  while (leaves.empty() && std::ssize(dims) < info.num_dims) {
    dims.push_back(std::max<int64_t>(info.dims[dims.size()], 0));
  }
  const TF_DataType part_type = info.type == TF_COMPLEX64 ? TF_FLOAT : TF_DOUBLE;
  Owned<TF_Tensor> tensor = Allocate(in_pairs ? part_type : info.type, dims);
  for (size_t i = 0; i < leaves.size(); ++i) {
    SetElement(tensor.get(), i, ToElement(*leaves[i], info.type));
  }
  if (in_pairs) {
    const Status status;
    TF_TensorBitcastFrom(tensor.get(), info.type, tensor.get(), dims.data(), dims.size() - 1,
                         status);
    status.Check();
  }
  return tensor;
}

// The fewest digits that read back as the same value.
template <std::floating_point T>
std::string Format(T number) {
  if (std::isnan(number)) return R"("NaN")";
  if (std::isinf(number)) return number > 0 ? R"("Infinity")" : R"("-Infinity")";
  std::array<char, 32> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string Format(std::integral auto number) { return std::to_string(number); }

std::string Format(bool flag) { return flag ? "true" : "false"; }

std::string Format(std::complex<double> number) {
  return Concat("[", Format(number.real()), ", ", Format(number.imag()), "]");
}

std::string Format(const std::string& bytes) {
  try {
    // JSON lets some control characters and direction marks stand as they are.
    std::string readable = Json(bytes).dump(-1, ' ', /*ensure_ascii=*/false);
    return Printable(readable) == readable ? readable : Quote(bytes);
  } catch (const Json::type_error&) {
    return Concat(R"({"b64": ")", EncodeBase64(bytes), R"("})");
  }
}

void AppendNested(const TF_Tensor* tensor, int axis, int64_t& next, std::string& out) {
  if (axis == TF_NumDims(tensor)) {
    out += std::visit([](const auto& value) { return Format(value); }, GetElement(tensor, next++));
    return;
  }
  out += '[';
  for (int64_t i = 0; i < TF_Dim(tensor, axis); ++i) {
    if (i > 0) out += ", ";
    AppendNested(tensor, axis + 1, next, out);
  }
  out += ']';
}

}  // namespace

Owned<TF_Tensor> ParseJsonTensor(std::string_view text, const TN_TensorInfo& info) {
  return ToTensor(Parse(text), info);
}

std::map<std::string, Owned<TF_Tensor>> ParseJsonTensors(
    std::string_view text, const std::function<const TN_TensorInfo&(const std::string&)>& find) {
  const Json object = Parse(text);
  if (!object.is_object()) {
    Fail(R"(expected an object such as {"name": [1, 2]}, but found a JSON )", object.type_name());
  }
  std::map<std::string, Owned<TF_Tensor>> tensors;
  for (const auto& item : object.items()) {
    const TN_TensorInfo& info = find(item.key());
    tensors[item.key()] = WithContext(Concat("input '", item.key(), "'"),
                                      [&] { return ToTensor(item.value(), info); });
  }
  return tensors;
}

std::string FormatJson(const TF_Tensor* tensor) {
  std::string out;
  int64_t next = 0;
  AppendNested(tensor, 0, next, out);
  return out;
}

std::string Quote(std::string_view text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace tenon::cli
