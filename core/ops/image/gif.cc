#include <gif_lib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/ops/image/codecs.h"

namespace tenon {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 31;
// A 12-bit code stands for at most 4096 pixels.
constexpr int64_t kMaxPixelsPerByte = 4096;

struct Frame {
  int64_t left;
  int64_t top;
  int64_t width;
  int64_t height;
  int transparent;
  std::vector<GifColorType> palette;
  std::vector<GifPixelType> pixels;
};

// Reads record by record, since giflib's whole-file reader allocates whatever a header claims.
class Reader {
 public:
  explicit Reader(std::string_view file) : rest_(file) {
    int error = 0;
    gif_ = DGifOpen(&rest_, ReadBytes, &error);
    if (gif_ == nullptr) FailWith(error);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { DGifCloseFile(gif_, nullptr); }

  std::vector<Frame> ReadFrames() {
    std::vector<Frame> frames;
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    // Many files lack their trailer, or have junk in its place.
    while (DGifGetRecordType(gif_, &record) == GIF_OK && record != TERMINATE_RECORD_TYPE) {
      if (record == IMAGE_DESC_RECORD_TYPE) {
        frames.push_back(ReadFrame());
      } else {
        ReadExtension();
      }
    }
    Require(!frames.empty(), "the GIF holds no image");
    return frames;
  }

 private:
  static int ReadBytes(GifFileType* gif, GifByteType* out, int count) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    const size_t copied = rest.copy(reinterpret_cast<char*>(out), count);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }

  [[noreturn]] static void FailWith(int error) {
    const char* reason = GifErrorString(error);
    Fail(Code::kInvalidArgument, "the GIF is damaged: ", reason != nullptr ? reason : "bad data");
  }

  void Check(int result) const {
    if (result != GIF_OK) FailWith(gif_->Error);
  }

  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;
    Check(DGifGetExtension(gif_, &code, &block));
    GraphicsControlBlock control;
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) Check(DGifGetExtensionNext(gif_, &block));
  }

  Frame ReadFrame() {
    Check(DGifGetImageDesc(gif_));
    const GifImageDesc& image = gif_->Image;
    const ColorMapObject* colors = image.ColorMap != nullptr ? image.ColorMap : gif_->SColorMap;
    Require(colors != nullptr, "a frame of the GIF has no palette");
    Frame frame{image.Left,
                image.Top,
                image.Width,
                image.Height,
                std::exchange(transparent_, NO_TRANSPARENT_COLOR),
                {colors->Colors, colors->Colors + colors->ColorCount},
                {}};
    pixels_read_ += frame.width * frame.height;
    RequireDecodableSize({frame.height, frame.width, 3}, kMaxElements);
    Require(pixels_read_ < kMaxElements &&
                frame.width * frame.height <= kMaxPixelsPerByte * std::ssize(rest_),
            "the GIF is too short or too large for a frame of ", frame.width, " by ", frame.height,
            " pixels");
    frame.pixels.resize(frame.width * frame.height);
    const auto read_rows = [&](int64_t first, int64_t step) {
      for (int64_t y = first; y < frame.height; y += step) {
        Check(DGifGetLine(gif_, &frame.pixels[y * frame.width], image.Width));
      }
    };
    read_rows(0, image.Interlace ? 8 : 1);
    for (int step = 8; image.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
    return frame;
  }

  std::string_view rest_;
  GifFileType* gif_;
  int transparent_ = NO_TRANSPARENT_COLOR;  // For the next frame.
  int64_t pixels_read_ = 0;
};

void Paint(const Frame& frame, int64_t height, int64_t width, uint8_t* canvas) {
  for (int64_t y = 0; y < std::min(frame.height, height - frame.top); ++y) {
    for (int64_t x = 0; x < std::min(frame.width, width - frame.left); ++x) {
      const int index = frame.pixels[y * frame.width + x];
      Require(index < std::ssize(frame.palette), "the GIF uses color ", index, " of a palette of ",
              frame.palette.size());
      if (index == frame.transparent) continue;
      std::memcpy(canvas + 3 * ((frame.top + y) * width + frame.left + x), &frame.palette[index],
                  3);
    }
  }
}

}  // namespace

// As in TensorFlow, the canvas has the size of the largest frame rather than the declared one, and
// each frame is painted over the one before whatever its disposal mode.
Tensor DecodeGif(std::string_view file, bool first_frame_only) {
  const std::vector<Frame> frames = Reader(file).ReadFrames();
  Shape shape{first_frame_only ? 1 : std::ssize(frames), 0, 0, 3};
  for (const Frame& frame : frames) {
    shape[1] = std::max(shape[1], frame.height);
    shape[2] = std::max(shape[2], frame.width);
  }
  RequireDecodableSize(shape, kMaxElements);
  Tensor result = Tensor::Zeros(DType::kUint8, shape);
  const int64_t bytes = result.size() / shape[0];
  for (int64_t i = 0; i < shape[0]; ++i) {
    uint8_t* canvas = result.data<uint8_t>() + i * bytes;
    if (i > 0) std::memcpy(canvas, canvas - bytes, bytes);
    Paint(frames[i], shape[1], shape[2], canvas);
  }
  return result;
}

}  // namespace tenon
