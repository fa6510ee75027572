// From strings to tokens, and from tokens to n-grams.
#include <array>

#include "core/ops/sparse/row_splits.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

using Tokens = std::vector<std::string_view>;

void SplitShape(ShapeContext& c) {
  c.InputWithRank(0, 1);
  c.InputWithRank(1, 0);
  c.SetOutput(0, {kUnknownDim, 2});
  c.SetOutput(1, {kUnknownDim});
  c.SetOutput(2, {2});
}

// Splits each input string, and writes all the tokens as a sparse matrix.
void SplitRows(Step& s, Tokens& tokens, FunctionRef<void(std::string_view)> split) {
  const int64_t rows = s.input(0).size();
  auto* ends = s.Scratch<int64_t>(rows);
  tokens.clear();
  for (int64_t row = 0; row < rows; ++row) {
    split(s.in<TString>(0)[row]);
    ends[row] = std::ssize(tokens);
  }
  auto* indices = s.Allocate(0, {std::ssize(tokens), 2}).data<int64_t>();
  auto* values = s.Allocate(1, {std::ssize(tokens)}).data<TString>();
  int64_t widest = 0;
  for (int64_t row = 0, begin = 0; row < rows; begin = ends[row++]) {
    const int64_t width = ends[row] - begin;
    widest = std::max(widest, width);
    for (int64_t column = 0; column < width; ++column) {
      *indices++ = row;
      *indices++ = column;
      SetText(values[begin + column], tokens[begin + column]);
    }
  }
  s.out<int64_t>(2)[0] = rows;
  s.out<int64_t>(2)[1] = widest;
}

Kernel StringSplitCpu(const BindContext& c) {
  return [skip_empty = c.attrs().Bool("skip_empty"), tokens = Tokens()](Step& s) mutable {
    const std::string_view delimiters = *s.in<TString>(1);
    if (delimiters.empty()) {
      return SplitRows(s, tokens, [&](std::string_view text) {
        for (const char& byte : text) tokens.emplace_back(&byte, 1);
      });
    }
    std::array<bool, 256> is_delimiter = {};
    for (const uint8_t byte : delimiters) is_delimiter[byte] = true;
    SplitRows(s, tokens, [&](std::string_view text) {
      if (text.empty()) return;
      for (size_t begin = 0, end = 0; end <= text.size(); begin = ++end) {
        while (end < text.size() && !is_delimiter[static_cast<uint8_t>(text[end])]) ++end;
        if (end > begin || !skip_empty) tokens.emplace_back(text.data() + begin, end - begin);
      }
    });
  };
}

// As Python's str.split. A negative `splits_left` sets no limit.
void SplitOnSeparator(std::string_view text, std::string_view separator, int64_t splits_left,
                      Tokens& tokens) {
  for (; splits_left != 0; --splits_left) {
    if (separator.empty()) {
      text = StripLeadingSpace(text);
      if (text.empty()) return;
      tokens.emplace_back(text.begin(), std::ranges::find_if(text, IsSpace));
      text = StripLeadingSpace(text.substr(tokens.back().size()));
    } else {
      const size_t end = text.find(separator);
      if (end == std::string_view::npos) break;
      tokens.push_back(text.substr(0, end));
      text.remove_prefix(end + separator.size());
    }
  }
  tokens.push_back(text);
}

Kernel StringSplitV2Cpu(const BindContext& c) {
  return [max_splits = c.attrs().Int("maxsplit"), tokens = Tokens()](Step& s) mutable {
    SplitRows(s, tokens, [&](std::string_view text) {
      SplitOnSeparator(text, *s.in<TString>(1), max_splits, tokens);
    });
  };
}

void NGramsShape(ShapeContext& c) {
  c.InputWithRank(0, 1);
  c.SetOutput(0, {kUnknownDim});
  c.SetOutput(1, c.InputWithRank(1, 1));
}

class NGrams {
 public:
  explicit NGrams(const Attrs& attrs)
      : separator_(attrs.String("separator")),
        left_pad_(attrs.String("left_pad")),
        right_pad_(attrs.String("right_pad")),
        widths_(attrs.Ints("ngram_widths")),
        pad_width_(attrs.Int("pad_width")),
        preserve_short_(attrs.Bool("preserve_short_sequences")) {
    for (const int64_t width : widths_) {
      Require(width > 0 && width <= INT32_MAX, "ngram_widths must be positive, but are ", widths_);
      Require(Padding(width) < INT32_MAX / 2, "a padding of ", Padding(width), " is too wide");
    }
    Require(pad_width_ <= INT32_MAX, "a padding of ", pad_width_, " is too wide");
  }

  void operator()(Step& s) const {
    const Indices splits(s.input(1));
    if (splits.size() > 0) CheckRowSplitsCover(splits, s.input(0).size(), "data_splits");
    if (splits.size() == 0 || s.input(0).size() == 0) {
      s.Allocate(0, s.input(0).shape());
      return ClearElements(s.output(1).dtype(), s.out(1), splits.size());
    }
    IndexWriter out_splits(s.output(1));
    int64_t total = 0;
    out_splits.Append(0);
    for (int64_t row = 1; row < splits.size(); ++row) {
      ForEachWidth(splits[row] - splits[row - 1],
                   [&](int64_t, int64_t, int64_t count) { total = CheckedAdd(total, count); });
      out_splits.Append(total);
    }
    auto* out = s.Allocate(0, {total}).data<TString>();
    for (int64_t row = 1; row < splits.size(); ++row) {
      const std::span tokens(s.in<TString>(0) + splits[row - 1], splits[row] - splits[row - 1]);
      ForEachWidth(std::ssize(tokens), [&](int64_t width, int64_t padding, int64_t count) {
        Write(tokens, width, padding, std::span(out, count));
        out += count;
      });
    }
  }

 private:
  int64_t Padding(int64_t width) const {
    return pad_width_ < 0 ? width - 1 : std::min(pad_width_, width - 1);
  }

  // Visits each width of which a row of `length` tokens has some n-grams.
  void ForEachWidth(int64_t length,
                    FunctionRef<void(int64_t width, int64_t padding, int64_t count)> visit) const {
    bool is_short = true;
    for (const int64_t width : widths_) {
      const int64_t count = length + 2 * Padding(width) - width + 1;
      if (count <= 0) continue;
      is_short = false;
      visit(width, Padding(width), count);
    }
    if (is_short && preserve_short_ && length > 0) {
      Require(pad_width_ >= 0, "pad_width cannot be negative when there are no ngram_widths");
      visit(length + 2 * pad_width_, pad_width_, 1);
    }
  }

  void Write(std::span<const TString> tokens, int64_t width, int64_t padding,
             std::span<TString> out) const {
    ParallelFor(std::ssize(out), 5.0 * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        SetJoined(out[i], width, separator_, [&](int64_t part) {
          const int64_t position = i + part - padding;
          if (position < 0) return left_pad_;
          return position < std::ssize(tokens) ? tokens[position].view() : right_pad_;
        });
      }
    });
  }

  std::string_view separator_;
  std::string_view left_pad_;
  std::string_view right_pad_;
  std::span<const int64_t> widths_;
  int64_t pad_width_;
  bool preserve_short_;
};

constexpr OpSpec kOps[] = {
    {.signature = "StringSplit(input: string, delimiter: string) -> "
                  "(indices: int64, values: string, shape: int64)",
     .attrs = "skip_empty: bool = true",
     .shape = SplitShape,
     .cpu = StringSplitCpu},
    {.signature = "StringSplitV2(input: string, sep: string) -> "
                  "(indices: int64, values: string, shape: int64)",
     .attrs = "maxsplit: int = -1",
     .shape = SplitShape,
     .cpu = StringSplitV2Cpu},
    {.signature = "StringNGrams(data: string, data_splits: Tsplits) -> "
                  "(ngrams: string, ngrams_splits: Tsplits)",
     .attrs = "separator: string; ngram_widths: list(int) >= 0; left_pad: string; "
              "right_pad: string; pad_width: int; preserve_short_sequences: bool; "
              "Tsplits: {int32, int64} = int64",
     .shape = NGramsShape,
     .cpu = [](const BindContext& c) -> Kernel { return NGrams(c.attrs()); }},
};

}  // namespace

OpList StringSplitOps() { return kOps; }

}  // namespace tenon
