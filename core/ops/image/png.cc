#include <png.h>

#include <algorithm>
#include <bit>

#include "core/ops/image/codecs.h"

namespace tenon {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 29;  // TensorFlow's limit.
constexpr int64_t kMaxDeflateRatio = 1032;
constexpr bool kSwapsBytes = std::endian::native == std::endian::little;

JumpGuard& GuardOf(png_structp png) { return *static_cast<JumpGuard*>(png_get_error_ptr(png)); }

// Owns libpng's state for one file.
struct Png {
  enum Direction : uint8_t { kRead, kWrite };

  Png(Direction direction, Code code, const char* failure)
      : direction(direction), guard(code, failure) {
    const auto create = direction == kRead ? png_create_read_struct : png_create_write_struct;
    state = create(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    if (state == nullptr) throw std::bad_alloc();
    png_set_error_fn(
        state, &guard, [](png_structp png, const char* reason) { GuardOf(png).Jump(reason); },
        [](png_structp, const char*) {});
  }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() {
    if (direction == kRead) {
      png_destroy_read_struct(&state, &info, nullptr);
    } else {
      png_destroy_write_struct(&state, &info);
    }
  }

  void CreateInfo() {
    info = png_create_info_struct(state);
    if (info == nullptr) throw std::bad_alloc();
  }

  Direction direction;
  JumpGuard guard;
  png_structp state = nullptr;
  png_infop info = nullptr;
};

void ReadBytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file ends too soon");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), count));
}

void RequestFormat(const Png& png, int channels, bool wants_16_bits) {
  const int color_type = png_get_color_type(png.state, png.info);
  const int bits = png_get_bit_depth(png.state, png.info);
  const bool has_key = png_get_valid(png.state, png.info, PNG_INFO_tRNS) != 0;
  const bool has_alpha = (color_type & PNG_COLOR_MASK_ALPHA) != 0;
  const bool is_gray = (color_type & PNG_COLOR_MASK_COLOR) == 0;
  const bool has_palette = color_type == PNG_COLOR_TYPE_PALETTE;
  if (channels == 0)
    channels = has_palette ? 3 + int{has_key} : png_get_channels(png.state, png.info);

  if (channels % 2 == 1) {
    if (has_alpha || has_key) png_set_strip_alpha(png.state);
  } else if (has_key) {
    png_set_tRNS_to_alpha(png.state);
  } else if (!has_alpha) {
    // TensorFlow's opaque alpha has the file's depth, even where that is below 8 bits.
    png_set_add_alpha(png.state, (1 << bits) - 1, PNG_FILLER_AFTER);
  }
  if (bits == 16 && !wants_16_bits) png_set_strip_16(png.state);
  if (wants_16_bits && kSwapsBytes) png_set_swap(png.state);
  png_set_packing(png.state);
  if (has_palette) png_set_palette_to_rgb(png.state);
  if (is_gray && bits < 8) png_set_expand_gray_1_2_4_to_8(png.state);
  if (is_gray && channels >= 3) png_set_gray_to_rgb(png.state);
  if (!is_gray && channels < 3) png_set_rgb_to_gray(png.state, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
}

Tensor WidenedTo16Bits(const Tensor& narrow) {
  Tensor wide(DType::kUint16, narrow.shape());
  std::ranges::transform(narrow.values<uint8_t>(), wide.data<uint16_t>(),
                         [](uint8_t value) { return value * 257; });
  return wide;
}

}  // namespace

Tensor DecodePng(std::string_view file, int channels, DType dtype) {
  Png png(Png::kRead, Code::kInvalidArgument, "the PNG is damaged");
  png.CreateInfo();
  std::string_view rest = file;
  int passes = 0;
  png.guard.Run([&] {
    png_set_read_fn(png.state, &rest, ReadBytes);
    png_read_info(png.state, png.info);
    const int64_t bytes =
        png_get_rowbytes(png.state, png.info) * png_get_image_height(png.state, png.info);
    if (bytes / kMaxDeflateRatio > std::ssize(file))
      png_error(png.state, "it is too short for its size");
    RequestFormat(png, channels, dtype == DType::kUint16);
    passes = png_set_interlace_handling(png.state);
    png_read_update_info(png.state, png.info);
  });
  const int64_t height = png_get_image_height(png.state, png.info);
  const int64_t width = png_get_image_width(png.state, png.info);
  RequireDecodableSize({height, width}, kMaxPixels);
  Tensor image(png_get_bit_depth(png.state, png.info) == 16 ? DType::kUint16 : DType::kUint8,
               {height, width, png_get_channels(png.state, png.info)});
  const size_t row_bytes = png_get_rowbytes(png.state, png.info);
  Require(row_bytes * height == image.bytes() && (channels == 0 || channels == image.dim(2)),
          "the PNG cannot be converted to ", channels, " channels");
  png.guard.Run([&] {
    for (int64_t row = 0; row < passes * height; ++row) {
      png_read_row(png.state, image.data<uint8_t>() + row % height * row_bytes, nullptr);
    }
    png_read_end(png.state, png.info);
  });
  return image.dtype() == dtype ? image : WidenedTo16Bits(image);
}

std::string EncodePng(const Tensor& image, int compression) {
  static constexpr int kColorTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                        PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  constexpr int kMostZlibMemory = 9;
  Png png(Png::kWrite, Code::kInternal, "the image cannot be written as a PNG");
  png.CreateInfo();
  std::string file;
  png.guard.Run([&] {
    const auto write = [](png_structp state, png_bytep bytes, size_t count) {
      GuardOf(state).Append(*static_cast<std::string*>(png_get_io_ptr(state)), bytes, count);
    };
    png_set_write_fn(png.state, &file, write, [](png_structp) {});
    png_set_compression_level(png.state, compression);
    png_set_compression_mem_level(png.state, kMostZlibMemory);
    png_set_IHDR(png.state, png.info, std::min<int64_t>(image.dim(1), INT32_MAX),
                 std::min<int64_t>(image.dim(0), INT32_MAX),
                 image.dtype() == DType::kUint16 ? 16 : 8, kColorTypes[image.dim(2) - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png.state, png.info);
    if (kSwapsBytes) png_set_swap(png.state);
    const size_t row_bytes = image.bytes() / image.dim(0);
    for (int64_t y = 0; y < image.dim(0); ++y)
      png_write_row(png.state, image.data<uint8_t>() + y * row_bytes);
    png_write_end(png.state, nullptr);
  });
  return file;
}

}  // namespace tenon
