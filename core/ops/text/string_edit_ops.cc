// Ops on each string by itself: its length, its case and its parts.
#include "core/ops/array/indexing.h"
#include "core/ops/text/strings.h"
#include "core/ops/text/unicode.h"

namespace tenon {
namespace {

bool CountsCharacters(const Attrs& attrs) { return attrs.String("unit") == "UTF8_CHAR"; }

Kernel LengthCpu(const BindContext& c) {
  return [characters = CountsCharacters(c.attrs())](Step& s) {
    auto* out = s.out<int32_t>(0);
    for (const std::string_view text : s.input(0).values<TString>()) {
      const int64_t continuations =
          characters ? std::ranges::count_if(text, IsUtf8Continuation) : 0;
      *out++ = static_cast<int32_t>(std::ssize(text) - continuations);
    }
  };
}

template <bool kToUpper>
void ChangeAsciiCase(std::string_view in, char* out) {
  constexpr auto kChange = kToUpper ? ToUpper : ToLower;
  // The compiler vectorises a loop over a local block of fixed length.
  for (char block[16]; in.size() >= sizeof(block); in.remove_prefix(sizeof(block))) {
    std::memcpy(block, in.data(), sizeof(block));
    for (char& letter : block) letter = kChange(letter);
    out = WriteText(out, {block, sizeof(block)});
  }
  for (const char letter : in) *out++ = kChange(letter);
}

template <bool kToUpper>
Kernel ChangeCaseCpu(const BindContext& c) {
  const std::string& encoding = c.attrs().String("encoding");
  Require(encoding.empty() || encoding == "utf-8",
          "encoding must be \"utf-8\", or empty for ASCII, but is ", Quoted{encoding});
  return [is_utf8 = !encoding.empty()](Step& s) {
    MapStrings(s, is_utf8 ? 100 : 20, [&](std::string_view in, TString& out) {
      if (is_utf8) return SetText(out, ChangeCaseOfUtf8(in, kToUpper));
      ChangeAsciiCase<kToUpper>(in, out.Reset(in.size()));
    });
  };
}

void Strip(Step& s) {
  MapStrings(s, 15, [](std::string_view in, TString& out) { SetText(out, StripSpace(in)); });
}

void SubstrShape(ShapeContext& c) {
  const Shape& position = c.Input(1);
  c.Merge(position, c.Input(2), "the shapes of pos and len");
  c.SetOutput(0, BroadcastShapes(c.Input(0), position));
}

// These move `at` over `count` UTF-8 characters. They return false if there are not that many.
bool SkipForward(std::string_view text, int64_t count, size_t& at) {
  for (; count > 0 && at < text.size(); --count) {
    while (++at < text.size() && IsUtf8Continuation(text[at])) continue;
  }
  return count == 0;
}

bool SkipBackward(std::string_view text, int64_t count, size_t& at) {
  for (; count > 0 && at > 0; --count) {
    while (--at > 0 && IsUtf8Continuation(text[at])) continue;
  }
  return count == 0;
}

// A negative position counts from the end. Nothing if the position is out of range.
std::optional<std::string_view> Substring(std::string_view text, int64_t position, int64_t length,
                                          bool characters) {
  if (position > std::ssize(text) || position < -std::ssize(text)) return std::nullopt;
  if (!characters) return text.substr(position < 0 ? position + text.size() : position, length);
  size_t begin = 0;
  size_t end = text.size();
  if (position >= 0) {
    if (!SkipForward(text, position, begin)) return std::nullopt;
    SkipForward(text, length, end = begin);
  } else {
    if (length < 0) return std::nullopt;
    const int64_t kept = std::min(length, -position);
    if (!SkipBackward(text, -position - kept, end) || !SkipBackward(text, kept, begin = end)) {
      return std::nullopt;
    }
  }
  return text.substr(begin, end - begin);
}

// The element of `operand` that broadcasts to element `index` of `result`.
int64_t BroadcastSource(const Tensor& operand, const Tensor& result, int64_t index) {
  if (operand.size() == result.size()) return index;
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= operand.rank(); ++back) {
    source += index % result.dim(-back) % operand.dim(-back) * stride;
    index /= result.dim(-back);
    stride *= operand.dim(-back);
  }
  return source;
}

Kernel SubstrCpu(const BindContext& c) {
  return [characters = CountsCharacters(c.attrs())](Step& s) {
    const Indices positions(s.input(1));
    const Indices lengths(s.input(2));
    Tensor& out = s.output(0);
    ParallelFor(out.size(), 20, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const std::string_view text = s.in<TString>(0)[BroadcastSource(s.input(0), out, i)];
        const int64_t k = BroadcastSource(s.input(1), out, i);
        const auto part = Substring(text, positions[k], lengths[k], characters);
        Require(part.has_value(), "pos ", positions[k], " is out of range for ", Quoted{text});
        SetText(out.data<TString>()[i], *part);
      }
    });
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "StringLength(input: string) -> (output: int32)",
     .attrs = "unit: {BYTE, UTF8_CHAR} = 'BYTE'",
     .shape = SameShapeAsInput,
     .cpu = LengthCpu},
    {.signature = "StringLower(input: string) -> (output: string)",
     .attrs = "encoding: string = ''",
     .shape = SameShapeAsInput,
     .cpu = ChangeCaseCpu<false>},
    {.signature = "StringUpper(input: string) -> (output: string)",
     .attrs = "encoding: string = ''",
     .shape = SameShapeAsInput,
     .cpu = ChangeCaseCpu<true>},
    {.signature = "StringStrip(input: string) -> (output: string)",
     .shape = SameShapeAsInput,
     .cpu = Always<Strip>},
    {.signature = "Substr(input: string, pos: T, len: T) -> (output: string)",
     .attrs = "T: {int32, int64}; unit: {BYTE, UTF8_CHAR} = 'BYTE'",
     .shape = SubstrShape,
     .cpu = SubstrCpu},
};

}  // namespace

OpList StringEditOps() { return kOps; }

}  // namespace tenon
