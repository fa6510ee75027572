// The ops that decode and encode image files. As in TensorFlow, a decoder goes by a file's first
// bytes rather than by its own name: DecodeJpeg reads a PNG too.

#include <cstring>

#include "core/ops/image/codecs.h"
#include "core/ops/nn/shape_checks.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

enum class Format : uint8_t { kJpeg, kPng, kGif, kBmp };

Format SniffFormat(std::string_view file) {
  Require(!file.empty(), "the image file is empty");
  if (file.starts_with("\xff\xd8\xff")) return Format::kJpeg;
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return Format::kPng;
  if (file.starts_with("GIF8")) return Format::kGif;
  Require(file.starts_with("BM"), "the file's ", file.size(),
          " bytes are not a JPEG, PNG, GIF or BMP image");
  return Format::kBmp;
}

int64_t ChannelsOf(const Attrs& attrs) { return attrs.Has("channels") ? attrs.Int("channels") : 3; }

void DecodeShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  const int64_t channels = ChannelsOf(c.attrs());
  Require(channels >= 0, "channels must not be negative, but is ", channels);
  Shape image{kUnknownDim, kUnknownDim, channels == 0 ? kUnknownDim : channels};
  if (c.num_inputs() == 2) {
    RequireShape(c, 1, {4});
    if (const auto window = c.IntValues(1); window && !c.at_run_time()) {
      for (const int axis : {0, 1}) image[axis] = std::max((*window)[2 + axis], kUnknownDim);
    }
  }
  if (c.op_name() == "DecodeGif") image.Insert(0, kUnknownDim);
  if (!c.attrs().Has("expand_animations") || !c.attrs().Bool("expand_animations"))
    c.SetOutput(0, image);
}

JpegReadOptions JpegOptionsOf(const Attrs& attrs, int channels) {
  if (!attrs.Has("ratio")) return {.channels = channels};
  const int64_t ratio = attrs.Int("ratio");
  Require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio must be 1, 2, 4 or 8, not ",
          ratio);
  const std::string& dct = attrs.String("dct_method");
  Require(dct.empty() || dct == "INTEGER_FAST" || dct == "INTEGER_ACCURATE",
          "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE, not '", dct, "'");
  return {.channels = channels,
          .ratio = static_cast<int>(ratio),
          .fancy_upscaling = attrs.Bool("fancy_upscaling"),
          .accurate_dct = dct == "INTEGER_ACCURATE",
          .recover_truncated = attrs.Bool("try_recover_truncated"),
          .acceptable_fraction = attrs.Float("acceptable_fraction")};
}

template <typename From, typename To>
Tensor Scaled(const Tensor& pixels, To factor) {
  Tensor result(kDTypeOf<To>, pixels.shape());
  std::ranges::transform(pixels.values<From>(), result.data<To>(),
                         [&](From value) { return static_cast<To>(value) * factor; });
  return result;
}

Tensor WithDType(Tensor pixels, DType dtype) {
  if (pixels.dtype() == dtype) return pixels;
  if (dtype == DType::kUint16) return Scaled<uint8_t>(pixels, uint16_t{256});
  if (pixels.dtype() == DType::kUint8) return Scaled<uint8_t>(pixels, 1.0f / UINT8_MAX);
  return Scaled<uint16_t>(pixels, 1.0f / UINT16_MAX);
}

// `window` is [top, left, height, width].
Tensor Cropped(const Tensor& image, const std::vector<int64_t>& window) {
  for (const int axis : {0, 1}) {
    Require(window[axis] >= 0 && window[2 + axis] > 0 &&
                window[axis] + window[2 + axis] <= image.dim(axis),
            "crop_window ", window, " is empty or leaves the image of shape ", image.shape());
  }
  const int64_t channels = image.dim(2);
  Tensor crop(DType::kUint8, {window[2], window[3], channels});
  for (int64_t y = 0; y < window[2]; ++y) {
    std::memcpy(crop.data() + y * window[3] * channels,
                image.data() + ((window[0] + y) * image.dim(1) + window[1]) * channels,
                window[3] * channels);
  }
  return crop;
}

class Decoder {
 public:
  explicit Decoder(const BindContext& c)
      : op_(c.op_name()),
        dtype_(c.output_dtype(0)),
        expands_(c.attrs().Has("expand_animations") && c.attrs().Bool("expand_animations")) {
    const int64_t channels = ChannelsOf(c.attrs());
    Require(channels != 2 && channels <= 4, "channels must be 0, 1, 3 or 4, not ", channels);
    options_ = JpegOptionsOf(c.attrs(), static_cast<int>(channels));
  }

  void operator()(Step& s) const {
    JpegReadOptions options = options_;
    if (s.num_inputs() == 2) {
      options.first_column = s.in<int32_t>(1)[1];
      options.columns = s.in<int32_t>(1)[3];
    }
    Tensor image = Decode(s.in<TString>(0)->view(), options);
    if (s.num_inputs() == 2) image = Cropped(image, s.input(1).ToInts());
    if (op_ == "DecodeGif" && image.rank() == 3) image = image.Reshaped(Concat({1}, image.shape()));
    s.SetOutput(0, WithDType(std::move(image), dtype_));
  }

 private:
  Tensor Decode(std::string_view file, const JpegReadOptions& jpeg) const {
    const Format format = SniffFormat(file);
    Require(op_ == "DecodeImage" || (op_ == "DecodeBmp") == (format == Format::kBmp),
            format == Format::kBmp ? "the file is a BMP" : "the file is not a BMP",
            "; DecodeImage reads every format");
    if (format == Format::kJpeg) return DecodeJpeg(file, jpeg);
    Require(op_ != "DecodeAndCropJpeg", "the file is not a JPEG");
    if (format == Format::kBmp) return DecodeBmp(file, options_.channels);
    if (format == Format::kGif) return DecodeAnimation(file);
    return DecodePng(file, options_.channels, dtype_ == DType::kUint8 ? dtype_ : DType::kUint16);
  }

  Tensor DecodeAnimation(std::string_view file) const {
    Require(options_.channels == 0 || options_.channels == 3, "a GIF decodes to 3 channels, not ",
            options_.channels);
    Tensor frames = DecodeGif(file, op_ == "DecodeImage" && !expands_);
    if (expands_ || op_ == "DecodeGif") return frames;
    Require(frames.dim(0) == 1, "the file is a GIF of ", frames.dim(0),
            " frames, which needs DecodeGif or DecodeImage");
    return frames.Reshaped(frames.shape().Sub(1));
  }

  std::string op_;
  DType dtype_;
  bool expands_;
  JpegReadOptions options_;
};

Kernel DecodeCpu(const BindContext& c) { return Decoder(c); }

void JpegShapeShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  c.SetOutput(0, {3});
}

Kernel JpegShapeCpu(const BindContext&) {
  return [](Step& s) {
    s.SetOutput(0, Tensor::FromInts(s.output(0).dtype(), {3},
                                    ReadJpegShape(s.in<TString>(0)->view()).dims()));
  };
}

void EncodeJpegShape(ShapeContext& c) {
  c.InputWithRank(0, 3);
  if (c.at_run_time()) RequireScalarsFrom(c, 1);
  c.SetOutput(0, {});
}

int CheckedQuality(int64_t quality) {
  Require(quality >= 0 && quality <= 100, "quality must be in [0, 100], but is ", quality);
  return static_cast<int>(quality);
}

Kernel EncodeJpegCpu(const BindContext& c) {
  const Attrs& attrs = c.attrs();
  const Dim channels = c.shape(0)[2];
  Require(channels == 1 || channels == 3, "the image must have 1 or 3 channels, but has shape ",
          c.shape(0));
  JpegWriteOptions options;
  if (attrs.Has("format")) {
    const std::string& format = attrs.String("format");
    Require(format.empty() || (format == "rgb") == (channels == 3), "format '", format,
            "' does not suit an image of shape ", c.shape(0));
    options = {.quality = CheckedQuality(attrs.Int("quality")),
               .progressive = attrs.Bool("progressive"),
               .optimize_size = attrs.Bool("optimize_size"),
               .chroma_downsampling = attrs.Bool("chroma_downsampling"),
               .density_per_cm = attrs.String("density_unit") == "cm",
               .x_density = static_cast<int>(attrs.Int("x_density")),
               .y_density = static_cast<int>(attrs.Int("y_density")),
               .xmp_metadata = attrs.String("xmp_metadata")};
  }
  return [options](Step& s) mutable {
    if (s.num_inputs() == 2) options.quality = CheckedQuality(*s.in<int32_t>(1));
    *s.out<TString>(0) = EncodeJpeg(s.input(0), options);
  };
}

void EncodePngShape(ShapeContext& c) { c.SetOutput(0, c.InputWithMinRank(0, 3).Sub(0, -3)); }

Kernel EncodePngCpu(const BindContext& c) {
  const int64_t compression = c.attrs().Int("compression");
  Require(compression >= -1 && compression <= 9, "compression must be in [-1, 9], but is ",
          compression);
  const Shape image = c.shape(0).Sub(-3);
  Require(image[2] >= 1 && image[2] <= 4, "an image must have 1 to 4 channels, but has shape ",
          image);
  return [image, compression](Step& s) {
    const Tensor& images = s.input(0);
    const int64_t bytes = image.num_elements() * SizeOf(images.dtype());
    ParallelFor(s.output(0).size(), 30 * static_cast<double>(bytes),
                [&](int64_t begin, int64_t end) {
                  for (int64_t i = begin; i < end; ++i) {
                    s.out<TString>(0)[i] =
                        EncodePng(Tensor::Borrow(images.dtype(), image, images.data() + i * bytes),
                                  static_cast<int>(compression));
                  }
                });
  };
}

constexpr const char* kJpegAttrs =
    "channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; try_recover_truncated: bool "
    "= false; acceptable_fraction: float = 1; dct_method: string = ''";

constexpr OpSpec kOps[] = {
    {.signature = "DecodeJpeg(contents: string) -> (image: uint8)",
     .attrs = kJpegAttrs,
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "DecodeAndCropJpeg(contents: string, crop_window: int32) -> (image: uint8)",
     .attrs = kJpegAttrs,
     .shape = DecodeShape,
     .cpu = DecodeCpu,
     .value_inputs = "crop_window"},
    {.signature = "DecodePng(contents: string) -> (image: dtype)",
     .attrs = "channels: int = 0; dtype: {uint8, uint16} = uint8",
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "DecodeGif(contents: string) -> (image: uint8)",
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "DecodeBmp(contents: string) -> (image: uint8)",
     .attrs = "channels: int = 0",
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "DecodeImage(contents: string) -> (image: dtype)",
     .attrs = "channels: int = 0; dtype: {uint8, uint16, float32} = uint8; expand_animations: bool "
              "= true",
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "ExtractJpegShape(contents: string) -> (image_shape: output_type)",
     .attrs = "output_type: {int32, int64} = int32",
     .shape = JpegShapeShape,
     .cpu = JpegShapeCpu},
    {.signature = "EncodeJpeg(image: uint8) -> (contents: string)",
     .attrs = "format: {'', grayscale, rgb} = ''; quality: int = 95; progressive: bool = false; "
              "optimize_size: bool = false; chroma_downsampling: bool = true; density_unit: {in, "
              "cm} = 'in'; x_density: int = 300; y_density: int = 300; xmp_metadata: string = ''",
     .shape = EncodeJpegShape,
     .cpu = EncodeJpegCpu},
    {.signature = "EncodeJpegVariableQuality(images: uint8, quality: int32) -> (contents: string)",
     .shape = EncodeJpegShape,
     .cpu = EncodeJpegCpu},
    {.signature = "EncodePng(image: T) -> (contents: string)",
     .attrs = "compression: int = -1; T: {uint8, uint16} = uint8",
     .shape = EncodePngShape,
     .cpu = EncodePngCpu},
};

}  // namespace

OpList CodecOps() { return kOps; }

}  // namespace tenon
