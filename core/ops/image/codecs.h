// Image files to and from tensors of shape [height, width, channels], with TensorFlow's pixels.
// A damaged file throws INVALID_ARGUMENT. Asking for 0 channels gives as many as the file has.
#pragma once

#include <csetjmp>
#include <string>
#include <string_view>

#include "core/base/function_ref.h"
#include "core/base/tensor.h"

namespace tenon {

struct JpegReadOptions {
  int channels = 0;
  int ratio = 1;  // Shrinks by 1, 2, 4 or 8.
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  bool recover_truncated = false;
  float acceptable_fraction = 1;  // Of the rows that a truncated file must still have.
  // If they lie within the image, the only columns that are wanted. The others' pixels are unset.
  int64_t first_column = 0;
  int64_t columns = 0;
};

struct JpegWriteOptions {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  bool density_per_cm = false;
  int x_density = 300;
  int y_density = 300;
  std::string_view xmp_metadata;
};

Shape ReadJpegShape(std::string_view file);
Tensor DecodeJpeg(std::string_view file, const JpegReadOptions& options);
// `image` is uint8, with one or three channels.
std::string EncodeJpeg(const Tensor& image, const JpegWriteOptions& options);

// `dtype` is uint8 or uint16.
Tensor DecodePng(std::string_view file, int channels, DType dtype);
// `image` is uint8 or uint16, with one to four channels. `compression` is a zlib level or -1.
std::string EncodePng(const Tensor& image, int compression);

// Gives RGB frames, of shape [frames, height, width, 3].
Tensor DecodeGif(std::string_view file, bool first_frame_only);
Tensor DecodeBmp(std::string_view file, int channels);

// A few bytes of header can claim any size, so decoders check before they allocate.
inline void RequireDecodableSize(const Shape& pixels, int64_t limit) {
  const int64_t count = pixels.num_elements();
  Require(count > 0 && count < limit, "an image of shape ", pixels,
          " cannot be decoded; it must have at least 1 and fewer than ", limit, " elements");
}

// libjpeg and libpng report an error by a jump out of their own frames. This makes it an exception.
class JumpGuard {
 public:
  JumpGuard(Code code, const char* failure) : code_(code), failure_(failure) {}

  // The jump skips `calls`, so nothing in it may need a destructor.
  void Run(FunctionRef<void()> calls) {
    if (setjmp(target_) != 0) Fail(code_, failure_, ": ", static_cast<const char*>(reason_));
    calls();
  }

  [[noreturn]] void Jump(std::string_view reason) {
    reason_[reason.copy(reason_, sizeof(reason_) - 1)] = '\0';
    std::longjmp(target_, 1);
  }

  // For a library's output callback, which no exception may leave.
  void Append(std::string& file, const void* bytes, size_t count) {
    try {
      file.append(static_cast<const char*>(bytes), count);
      return;
    } catch (const std::exception&) {  // No memory, or none within the limit.
      code_ = Code::kResourceExhausted;
    }
    Jump("out of memory");
  }

 private:
  Code code_;
  const char* failure_;
  char reason_[200] = {};
  std::jmp_buf target_ = {};
};

}  // namespace tenon
