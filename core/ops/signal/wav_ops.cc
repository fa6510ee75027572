// WAV files of 16-bit samples, the only kind that TensorFlow reads.
#include "core/ops/op.h"

namespace tenon {
namespace {

class WavReader {
 public:
  explicit WavReader(std::string_view file) : rest_(file) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view Bytes(size_t count, const char* what) {
    Require(count <= rest_.size(), "the WAV file ends within ", what, ": ", count,
            " bytes are needed, but ", rest_.size(), " are left");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  template <typename T>
  T Number(const char* what) {
    T number;
    std::memcpy(&number, Bytes(sizeof(T), what).data(), sizeof(T));
    return number;
  }

  void Expect(std::string_view tag) {
    Require(Bytes(tag.size(), "the header") == tag, "not a WAV file: the tag ", tag, " is missing");
  }

  // The last chunk may claim more bytes than there are.
  void Skip(size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

 private:
  std::string_view rest_;
};

struct Wav {
  int64_t channels = 0;
  uint32_t sample_rate = 0;
  std::optional<std::string_view> samples;
};

Wav ReadFormat(WavReader& reader) {
  while (reader.Bytes(4, "the chunks before the format") != "fmt ") {
    reader.Skip(reader.Number<uint32_t>("a chunk's size"));
  }
  const auto size = reader.Number<uint32_t>("the format");
  Require(size == 16 || size == 18, "the WAV format chunk must have 16 or 18 bytes, but has ",
          size);
  const auto encoding = reader.Number<uint16_t>("the format");
  Require(encoding == 1, "the WAV encoding must be 1 (PCM), but is ", encoding);
  Wav wav;
  wav.channels = reader.Number<uint16_t>("the format");
  wav.sample_rate = reader.Number<uint32_t>("the format");
  const auto bytes_per_second = reader.Number<uint32_t>("the format");
  const auto bytes_per_frame = reader.Number<uint16_t>("the format");
  const auto bits = reader.Number<uint16_t>("the format");
  Require(wav.channels > 0, "the WAV file has no channels");
  Require(bits == 16, "WAV samples must have 16 bits, but have ", bits);
  Require(
      bytes_per_frame == 2 * wav.channels && bytes_per_second == bytes_per_frame * wav.sample_rate,
      "the WAV header is inconsistent: ", wav.channels, " channels at ", wav.sample_rate,
      " Hz, with ", bytes_per_frame, " bytes per frame and ", bytes_per_second, " per second");
  reader.Skip(size - 16);
  return wav;
}

Wav ReadWav(std::string_view file) {
  WavReader reader(file);
  reader.Expect("RIFF");
  reader.Number<uint32_t>("the header");
  reader.Expect("WAVE");
  Wav wav = ReadFormat(reader);
  while (!reader.at_end()) {
    const std::string_view tag = reader.Bytes(4, "a chunk's tag");
    const auto size = reader.Number<int32_t>("a chunk's size");
    Require(size >= 0, "a WAV chunk must be smaller than 2 GiB");
    if (tag == "data") {
      Require(!wav.samples, "the WAV file has more than one data chunk");
      wav.samples = reader.Bytes(size - size % (2 * wav.channels), "the samples");
    } else {
      reader.Skip(size);
    }
  }
  Require(wav.samples.has_value(), "the WAV file has no data chunk");
  return wav;
}

Shape DesiredShape(const Attrs& attrs) {
  const Dim samples = attrs.Int("desired_samples");
  const Dim channels = attrs.Int("desired_channels");
  Require(samples >= -1 && channels >= -1,
          "desired_samples and desired_channels must be -1 or more, ", "but are ", samples, " and ",
          channels);
  return {samples, channels};
}

void DecodeWavShape(ShapeContext& c) {
  c.InputWithRank(0, 0);
  if (!c.at_run_time()) c.SetOutput(0, DesiredShape(c.attrs()));
  c.SetOutput(1, {});
}

// Extra samples are silent, and extra channels repeat the last.
Kernel DecodeWavCpu(const BindContext& c) {
  return [desired = DesiredShape(c.attrs())](Step& s) {
    const Wav wav = ReadWav(*s.in<TString>(0));
    const int64_t frames = std::ssize(*wav.samples) / (2 * wav.channels);
    const Dim length = desired[0] == -1 ? frames : desired[0];
    const Dim channels = desired[1] == -1 ? wav.channels : desired[1];
    Tensor& audio = s.Allocate(0, {length, channels});
    auto* out = audio.data<float>();
    for (int64_t frame = 0; frame < std::min(frames, length); ++frame) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t index = frame * wav.channels + std::min(channel, wav.channels - 1);
        int16_t sample = 0;
        std::memcpy(&sample, wav.samples->data() + 2 * index, sizeof(sample));
        *out++ = static_cast<float>(sample) / 32768;
      }
    }
    std::fill(out, audio.data<float>() + audio.size(), 0);
    *s.out<int32_t>(1) = static_cast<int32_t>(wav.sample_rate);
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "DecodeWav(contents: string) -> (audio: float32, sample_rate: int32)",
     .attrs = "desired_channels: int = -1; desired_samples: int = -1",
     .shape = DecodeWavShape,
     .cpu = DecodeWavCpu},
};

}  // namespace

OpList WavOps() { return kOps; }

}  // namespace tenon
