// Bytes as web-safe Base64, and bytes as numbers.
#include <array>

#include "core/ops/text/strings.h"

namespace tenon {
namespace {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

// Negative for a byte that is not a digit.
constexpr std::array<int8_t, 256> kBase64Values = [] {
  std::array<int8_t, 256> values = {};
  values.fill(-1);
  for (int8_t i = 0; i < 64; ++i) values[kBase64Digits[i]] = i;
  return values;
}();

void EncodeBase64(std::string_view bytes, bool pad, TString& text) {
  const size_t digits = (bytes.size() * 4 + 2) / 3;
  const size_t size = pad ? AlignUp(digits, 4) : digits;
  char* out = text.Reset(size);
  std::fill(out + digits, out + size, '=');
  uint32_t bits = 0;
  int pending = 0;
  for (const uint8_t byte : bytes) {
    bits = bits << 8 | byte;
    for (pending += 8; pending >= 6; pending -= 6) {
      *out++ = kBase64Digits[(bits >> (pending - 6)) & 63];
    }
  }
  if (pending > 0) *out = kBase64Digits[(bits << (6 - pending)) & 63];
}

// The 24 bits that four digits stand for, or a negative number if one is not a digit.
int32_t DecodeQuad(const char* digits) {
  const auto value = [&](int i) { return int32_t{kBase64Values[static_cast<uint8_t>(digits[i])]}; };
  return value(0) << 18 | value(1) << 12 | value(2) << 6 | value(3);
}

void DecodeBase64(std::string_view text, TString& bytes) {
  std::string_view digits = text;
  if (digits.size() % 4 == 0 && digits.ends_with('=')) {
    digits.remove_suffix(digits.ends_with("==") ? 2 : 1);
  }
  Require(digits.size() % 4 != 1, "Base64 text cannot have ", digits.size(), " digits");
  char* out = bytes.Reset(digits.size() * 3 / 4);
  int32_t all_bits = 0;
  for (; digits.size() >= 4; digits.remove_prefix(4)) {
    const int32_t bits = DecodeQuad(digits.data());
    all_bits |= bits;
    *out++ = static_cast<char>(bits >> 16);
    *out++ = static_cast<char>(bits >> 8);
    *out++ = static_cast<char>(bits);
  }
  char last[] = "AAAA";
  WriteText(last, digits);
  const int32_t bits = DecodeQuad(last);
  for (size_t i = 1; i < digits.size(); ++i) *out++ = static_cast<char>(bits >> (24 - 8 * i));
  Require((all_bits | bits) >= 0, Quoted{text},
          " is not web-safe Base64, whose digits are letters, numerals, - and _");
}

Kernel EncodeBase64Cpu(const BindContext& c) {
  return [pad = c.attrs().Bool("pad")](Step& s) {
    MapStrings(s, 200, [&](std::string_view in, TString& out) { EncodeBase64(in, pad, out); });
  };
}

Kernel DecodeBase64Cpu(const BindContext&) {
  return [](Step& s) {
    MapStrings(s, 200, [](std::string_view in, TString& out) { DecodeBase64(in, out); });
  };
}

// Fills each row of `out` with one string's bytes, cut or padded with zeros.
void CopyRawRows(const Tensor& strings, bool little_endian, Tensor& out) {
  if (out.size() == 0) return;
  const size_t row_bytes = out.bytes() / strings.size();
  char* row = out.data<char>();
  for (const TString& bytes : strings.values<TString>()) {
    std::fill(WriteText(row, bytes.view().substr(0, row_bytes)), row + row_bytes, 0);
    row += row_bytes;
  }
  if (out.dtype() == DType::kBool) {
    for (uint8_t& byte : out.values<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  if (little_endian) return;
  const size_t word = SizeOf(out.dtype()) / (Contains(kComplexes, out.dtype()) ? 2 : 1);
  for (char* at = out.data<char>(); at != row; at += word) std::reverse(at, at + word);
}

Dim ElementsIn(int64_t bytes, DType dtype) {
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  Require(bytes % size == 0, bytes, " bytes are not a whole number of ", dtype, " values");
  return bytes / size;
}

void DecodeRawShape(ShapeContext& c) { c.SetOutput(0, Concat(c.Input(0), {kUnknownDim})); }

Kernel DecodeRawCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0), little_endian = c.attrs().Bool("little_endian")](Step& s) {
    const std::span<const TString> strings = s.input(0).values<TString>();
    const size_t bytes = strings.empty() ? 0 : strings[0].size();
    for (size_t i = 0; i < strings.size(); ++i) {
      Require(strings[i].size() == bytes, "the strings must be equally long, but the first has ",
              bytes, " bytes and string ", i, " has ", strings[i].size());
    }
    const Shape shape = Concat(s.input(0).shape(), {ElementsIn(static_cast<Dim>(bytes), dtype)});
    CopyRawRows(s.input(0), little_endian, s.Allocate(0, shape));
  };
}

void DecodePaddedRawShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  const std::optional<int64_t> bytes = c.IntValue(1);
  Require(bytes.value_or(1) > 0, "fixed_length must be positive, but is ", bytes.value_or(1));
  c.SetOutput(0, Concat(c.Input(0), {bytes ? ElementsIn(*bytes, c.output_dtype(0)) : kUnknownDim}));
}

Kernel DecodePaddedRawCpu(const BindContext& c) {
  return [little_endian = c.attrs().Bool("little_endian")](Step& s) {
    CopyRawRows(s.input(0), little_endian, s.output(0));
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "EncodeBase64(input: string) -> (output: string)",
     .attrs = "pad: bool = false",
     .shape = SameShapeAsInput,
     .cpu = EncodeBase64Cpu},
    {.signature = "DecodeBase64(input: string) -> (output: string)",
     .shape = SameShapeAsInput,
     .cpu = DecodeBase64Cpu},
    {.signature = "DecodeRaw(bytes: string) -> (output: out_type)",
     .attrs = "out_type: {float16, float32, float64, int32, uint16, uint8, int16, int8, int64, "
              "complex64, complex128, bool, bfloat16}; little_endian: bool = true",
     .shape = DecodeRawShape,
     .cpu = DecodeRawCpu},
    {.signature = "DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> (output: out_type)",
     .attrs = "out_type: {float16, float32, float64, int32, uint16, uint8, int16, int8, int64, "
              "bfloat16}; little_endian: bool = true",
     .shape = DecodePaddedRawShape,
     .cpu = DecodePaddedRawCpu,
     .value_inputs = "fixed_length"},
};

}  // namespace

OpList ByteCodecOps() { return kOps; }

}  // namespace tenon
