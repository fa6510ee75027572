#include <cstdlib>

#include "core/ops/image/codecs.h"

namespace tenon {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 27;  // TensorFlow's limit.

// Offsets in the file's headers.
constexpr int kPixelsOffset = 10;
constexpr int kWidth = 18;
constexpr int kHeight = 22;
constexpr int kBitsPerPixel = 28;
constexpr int kHeaderEnd = 32;

int32_t LittleEndian(const uint8_t* bytes, int count) {
  uint32_t value = 0;
  for (int i = 0; i < count; ++i) value |= uint32_t{bytes[i]} << (8 * i);
  return static_cast<int32_t>(value);
}

}  // namespace

// As in TensorFlow, only uncompressed pixels are read, and 8-bit ones count as gray levels.
Tensor DecodeBmp(std::string_view file, int channels) {
  Require(channels != 1, "a BMP decodes to 0, 3 or 4 channels, not 1");
  Require(file.size() >= kHeaderEnd, "a BMP's header takes ", kHeaderEnd,
          " bytes, but the file has ", file.size());
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  const int64_t offset = LittleEndian(bytes + kPixelsOffset, 4);
  const int64_t width = LittleEndian(bytes + kWidth, 4);
  const int64_t signed_height =
      LittleEndian(bytes + kHeight, 4);  // Negative if the top comes first.
  const int64_t height = std::abs(signed_height);
  const int bits = LittleEndian(bytes + kBitsPerPixel, 2);
  const int stored = bits / 8;
  Require(stored == 1 || stored == 3 || stored == 4,
          "a BMP must have 8, 24 or 32 bits per pixel, not ", bits);
  RequireDecodableSize({height, width}, kMaxPixels);
  const int64_t row_bytes = (width * stored + 3) / 4 * 4;
  Require(offset >= 0 && offset + height * row_bytes == std::ssize(file),
          "the BMP's header implies ", offset + height * row_bytes, " bytes, but the file has ",
          file.size());

  if (channels == 0) channels = stored;
  Tensor image(DType::kUint8, {height, width, channels});
  auto* out = image.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* pixel = bytes + offset + (signed_height < 0 ? y : height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      for (int c = 0; c < channels && c < 3; ++c) *out++ = pixel[stored == 1 ? 0 : 2 - c];
      if (channels == 4) *out++ = stored == 4 ? pixel[3] : 255;
    }
  }
  return image;
}

}  // namespace tenon
