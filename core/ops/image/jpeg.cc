#include <algorithm>
#include <cstdio>  // jpeglib.h needs FILE.
#include <cstring>
#include <utility>

#include "core/base/memory_budget.h"
#include "core/ops/image/codecs.h"
#include "jpeglib.h"

namespace tenon {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 29;  // TensorFlow's limit.

// Sends libjpeg's errors to a guard, and silences its warnings.
struct ErrorManager : jpeg_error_mgr {
  ErrorManager(Code code, const char* failure) : jpeg_error_mgr(), guard(code, failure) {
    jpeg_std_error(this);
    output_message = [](j_common_ptr) {};
    error_exit = [](j_common_ptr info) {
      char reason[JMSG_LENGTH_MAX];
      info->err->format_message(info, reason);
      GuardOf(info).Jump(reason);
    };
  }

  template <typename Info>
  static JumpGuard& GuardOf(Info* info) {
    return static_cast<ErrorManager*>(info->err)->guard;
  }

  JumpGuard guard;
};

struct Source : jpeg_source_mgr {
  Source(std::string_view file, bool recover) : jpeg_source_mgr(), recover(recover) {
    next_input_byte = reinterpret_cast<const JOCTET*>(file.data());
    bytes_in_buffer = file.size();
    init_source = term_source = [](j_decompress_ptr) {};
    resync_to_restart = jpeg_resync_to_restart;
    fill_input_buffer = HandleEnd;
    skip_input_data = [](j_decompress_ptr info, auto count) {
      const size_t skipped =
          std::min<size_t>(std::max<int64_t>(count, 0), info->src->bytes_in_buffer);
      info->src->next_input_byte += skipped;
      info->src->bytes_in_buffer -= skipped;
    };
  }

  static boolean HandleEnd(j_decompress_ptr info) {
    static constexpr JOCTET kEndOfImage[] = {0xff, JPEG_EOI};
    auto& source = *static_cast<Source*>(info->src);
    if (std::exchange(source.recover, false)) {
      source.next_input_byte = kEndOfImage;
      source.bytes_in_buffer = sizeof(kEndOfImage);
      return TRUE;
    }
    if (source.bytes_in_buffer == 0) ErrorManager::GuardOf(info).Jump("the file ends too soon");
    return FALSE;  // Inside a block: suspending keeps the rows so far.
  }

  bool recover;
};

class Reader {
 public:
  Reader(std::string_view file, bool recover) : source_(file, recover) { info_.err = &errors_; }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { jpeg_destroy_decompress(&info_); }

  Shape ReadHeader() {
    errors_.guard.Run([&] {
      jpeg_create_decompress(&info_);
      info_.src = &source_;
      if (jpeg_read_header(&info_, TRUE) != JPEG_HEADER_OK)
        errors_.guard.Jump("the header is cut short");
    });
    return {info_.image_height, info_.image_width, info_.num_components};
  }

  Tensor ReadPixels(const JpegReadOptions& options) {
    const int channels =
        options.channels != 0 ? options.channels : std::min(info_.num_components, 3);
    Require(channels == 1 || channels == 3, "a JPEG decodes to 1 or 3 channels, not ", channels);
    const bool has_ink = info_.jpeg_color_space == JCS_CMYK || info_.jpeg_color_space == JCS_YCCK;
    info_.out_color_space = has_ink ? JCS_CMYK : JCS_RGB;
    if (channels == 1) info_.out_color_space = JCS_GRAYSCALE;
    info_.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
    info_.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
    info_.scale_num = 1;
    info_.scale_denom = options.ratio;
    errors_.guard.Run([&] { jpeg_calc_output_dimensions(&info_); });
    // A file of several scans is held at its full size, however small the output.
    const bool is_held = jpeg_has_multiple_scans(&info_) != FALSE;
    RequireDecodableSize(is_held
                             ? Shape{info_.image_height, info_.image_width, info_.num_components}
                             : Shape{info_.output_height, info_.output_width, info_.num_components},
                         kMaxElements);

    Tensor image(DType::kUint8, {info_.output_height, info_.output_width, channels});
    if (is_held) MemoryCharge::RequireRoom(CoefficientBytes());
    std::vector<uint8_t> inks(has_ink ? 4 * info_.output_width : 0);
    errors_.guard.Run([&] { ReadRows(image, options, has_ink ? inks.data() : nullptr); });
    const int64_t rows = info_.output_scanline;
    Require(static_cast<float>(rows) / static_cast<float>(image.dim(0)) >=
                std::min(options.acceptable_fraction, 1.0f),
            "the JPEG ends after ", rows, " of its ", image.dim(0), " rows");
    const int64_t filled = rows * image.dim(1) * channels;
    std::memset(image.data() + filled, 0, image.bytes() - filled);
    return image;
  }

 private:
  size_t CoefficientBytes() const {
    size_t blocks = 0;
    for (const jpeg_component_info& each : std::span(info_.comp_info, info_.num_components)) {
      blocks += size_t{each.width_in_blocks} * each.height_in_blocks;
    }
    return blocks * sizeof(JBLOCK);
  }

  void ReadRows(Tensor& image, const JpegReadOptions& options, uint8_t* inks) {
    if (jpeg_start_decompress(&info_) == FALSE) errors_.guard.Jump("the file ends too soon");
    // Besides saving work, this makes colours blend at the window's sides as in TensorFlow.
    JDIMENSION first = 0;
    if (options.columns > 0 && options.first_column >= 0 &&
        options.first_column + options.columns <= image.dim(1)) {
      first = options.first_column;
      JDIMENSION count = options.columns;
      jpeg_crop_scanline(&info_, &first, &count);
    }
    const int64_t row_size = image.dim(1) * image.dim(2);
    while (info_.output_scanline < info_.output_height) {
      uint8_t* row =
          image.data<uint8_t>() + info_.output_scanline * row_size + first * image.dim(2);
      if (jpeg_read_scanlines(&info_, inks != nullptr ? &inks : &row, 1) == 0) return;
      if (inks != nullptr) InksToRgb(inks, row);
    }
    jpeg_finish_decompress(&info_);
  }

  // Adobe's programs store CMYK inverted.
  void InksToRgb(const uint8_t* inks, uint8_t* rgb) const {
    const int flip = info_.saw_Adobe_marker != 0 ? 0 : 255;
    for (JDIMENSION x = 0; x < info_.output_width; ++x, inks += 4) {
      for (int c = 0; c < 3; ++c) *rgb++ = (inks[c] ^ flip) * (inks[3] ^ flip) / 255;
    }
  }

  ErrorManager errors_{Code::kInvalidArgument, "the JPEG is damaged or unsupported"};
  Source source_;
  jpeg_decompress_struct info_{};
};

struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr info) { Flush(info, 0); };
    empty_output_buffer = [](j_compress_ptr info) -> boolean {
      Flush(info, sizeof(buffer));
      return TRUE;
    };
    term_destination = [](j_compress_ptr info) {
      Flush(info, sizeof(buffer) - info->dest->free_in_buffer);
    };
  }

  static void Flush(j_compress_ptr info, size_t count) {
    auto& self = *static_cast<Destination*>(info->dest);
    ErrorManager::GuardOf(info).Append(self.file, self.buffer, count);
    self.next_output_byte = self.buffer;
    self.free_in_buffer = sizeof(buffer);
  }

  std::string file;
  JOCTET buffer[4096] = {};
};

void Configure(jpeg_compress_struct& info, const Shape& image, const JpegWriteOptions& options) {
  info.image_height = std::min<int64_t>(image[0], INT32_MAX);
  info.image_width = std::min<int64_t>(image[1], INT32_MAX);
  info.input_components = static_cast<int>(image[2]);
  info.in_color_space = image[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  info.optimize_coding = options.optimize_size ? TRUE : FALSE;
  info.density_unit = options.density_per_cm ? 2 : 1;
  info.X_density = options.x_density;
  info.Y_density = options.y_density;
  jpeg_set_quality(&info, options.quality, TRUE);
  if (options.progressive) jpeg_simple_progression(&info);
  if (!options.chroma_downsampling)
    info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = 1;
}

}  // namespace

Shape ReadJpegShape(std::string_view file) { return Reader(file, false).ReadHeader(); }

Tensor DecodeJpeg(std::string_view file, const JpegReadOptions& options) {
  Reader reader(file, options.recover_truncated);
  reader.ReadHeader();
  return reader.ReadPixels(options);
}

std::string EncodeJpeg(const Tensor& image, const JpegWriteOptions& options) {
  // The XMP standard starts its segment with this name and a zero byte.
  const std::string xmp = StrCat("http://ns.adobe.com/xap/1.0/", '\0', options.xmp_metadata);
  ErrorManager errors(Code::kInternal, "the image cannot be written as a JPEG");
  Destination destination;
  jpeg_compress_struct info{};
  info.err = &errors;
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> cleanup(
      &info, jpeg_destroy_compress);
  errors.guard.Run([&] {
    jpeg_create_compress(&info);
    info.dest = &destination;
    Configure(info, image.shape(), options);
    jpeg_start_compress(&info, TRUE);
    if (!options.xmp_metadata.empty()) {
      jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(xmp.data()),
                        xmp.size());
    }
    for (int64_t y = 0; y < image.dim(0); ++y) {
      auto* row = const_cast<uint8_t*>(image.data<uint8_t>()) + y * image.dim(1) * image.dim(2);
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
  });
  return std::move(destination.file);
}

}  // namespace tenon
