#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "core/base/memory_budget.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

re2::StringPiece ToPiece(std::string_view text) { return {text.data(), text.size()}; }

// Whether a valid pattern is one class in brackets and nothing more.
bool IsOneClass(std::string_view pattern) {
  if (!pattern.starts_with('[') || pattern.starts_with("[^") || pattern.starts_with("[]")) {
    return false;
  }
  size_t at = 1;
  for (; at < pattern.size() && pattern[at] != ']'; ++at) {
    if (pattern[at] == '\\') {
      ++at;
    } else if (pattern.substr(at, 2) == "[:") {
      at = std::min(pattern.find(":]", at + 2), pattern.size()) + 1;
    }
  }
  return at + 1 == pattern.size();
}

struct Regex {
  explicit Regex(std::string_view pattern) : compiled(ToPiece(pattern), RE2::Quiet) {
    std::string lowest;
    std::string highest;
    is_ascii_class = compiled.ok() && IsOneClass(pattern) &&
                     compiled.PossibleMatchRange(&lowest, &highest, 8) && highest < "\x80";
    for (int byte = 0; is_ascii_class && byte < 128; ++byte) {
      in_class[byte] = RE2::FullMatch(std::string(1, static_cast<char>(byte)), compiled);
    }
  }

  RE2 compiled;
  // Text preprocessing strips punctuation with such a pattern, for which a table is much quicker.
  bool is_ascii_class;
  std::array<bool, 256> in_class = {};
};

// RE2 builds its result where the limits on memory do not see it, and that can be as long as the
// text times the rewrite. Where that would be much, the matches are measured first.
void RequireRoomToReplace(const RE2& regex, std::string_view in, std::string_view rewrite,
                          bool is_global) {
  constexpr size_t kHarmlessBytes = size_t{16} << 20;
  constexpr size_t kHarmlessGrowth = 8;
  if (rewrite.size() <= kHarmlessGrowth || in.size() < kHarmlessBytes / rewrite.size()) return;
  const auto groups = static_cast<size_t>(std::ranges::count(rewrite, '\\'));
  size_t bytes = in.size();
  re2::StringPiece match;
  for (size_t at = 0;
       at <= in.size() && regex.Match(ToPiece(in), at, in.size(), RE2::UNANCHORED, &match, 1);) {
    bytes += rewrite.size() + groups * match.size();
    if (!is_global) break;
    at = match.data() - in.data() + std::max<size_t>(match.size(), 1);
  }
  MemoryCharge::RequireRoom(bytes);
}

void Replace(const Regex& regex, std::string_view in, std::string_view rewrite, bool is_global,
             std::string& out) {
  if (!is_global || !regex.is_ascii_class || rewrite.find('\\') != std::string_view::npos) {
    RequireRoomToReplace(regex.compiled, in, rewrite, is_global);
    out = in;
    if (is_global) {
      RE2::GlobalReplace(&out, regex.compiled, ToPiece(rewrite));
    } else {
      RE2::Replace(&out, regex.compiled, ToPiece(rewrite));
    }
    return;
  }
  out.clear();
  size_t begin = 0;
  for (size_t at = 0; at < in.size(); ++at) {
    if (!regex.in_class[static_cast<uint8_t>(in[at])]) continue;
    out.append(in, begin, at - begin).append(rewrite);
    begin = at + 1;
  }
  out.append(in, begin);
}

// A node's latest pattern. It is compiled on first use, since savers hold patterns that never run,
// and outlives the node's bindings, since compiling costs far more than matching.
class PatternCache {
 public:
  std::shared_ptr<const Regex> Get(std::string_view pattern) {
    const std::lock_guard lock(mutex_);
    if (regex_ == nullptr || regex_->compiled.pattern() != pattern) {
      regex_ = std::make_shared<const Regex>(pattern);
    }
    Require(regex_->compiled.ok(), "the pattern ", Quoted{pattern},
            " is invalid: ", regex_->compiled.error());
    return regex_;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const Regex> regex_;
};

// The Static ops have as attributes what the others have as scalar inputs.
class TextArgument {
 public:
  TextArgument(const BindContext& c, std::string_view name, int input)
      : attr_(input < c.num_inputs() ? nullptr : &c.attrs().String(name)), input_(input) {}

  std::string_view Get(const Step& s) const {
    return attr_ != nullptr ? *attr_ : s.in<TString>(input_)->view();
  }

 private:
  const std::string* attr_;
  int input_;
};

void RegexShape(ShapeContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) c.InputWithRank(i, 0);
  c.SetOutput(0, c.Input(0));
}

Kernel FullMatchCpu(const BindContext& c) {
  return [cache = c.NodeState<PatternCache>(), pattern = TextArgument(c, "pattern", 1)](Step& s) {
    const std::shared_ptr<const Regex> regex = cache->Get(pattern.Get(s));
    for (int64_t i = 0; i < s.input(0).size(); ++i) {
      s.out<bool>(0)[i] = RE2::FullMatch(ToPiece(s.in<TString>(0)[i]), regex->compiled);
    }
  };
}

// On one thread: those that share a pattern contend for its lock on every match.
Kernel ReplaceCpu(const BindContext& c) {
  return [cache = c.NodeState<PatternCache>(), pattern = TextArgument(c, "pattern", 1),
          rewrite = TextArgument(c, "rewrite", 2),
          is_global = c.attrs().Bool("replace_global")](Step& s) {
    const std::shared_ptr<const Regex> regex = cache->Get(pattern.Get(s));
    std::string text;
    for (int64_t i = 0; i < s.input(0).size(); ++i) {
      Replace(*regex, s.in<TString>(0)[i], rewrite.Get(s), is_global, text);
      SetText(s.out<TString>(0)[i], text);
    }
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "RegexFullMatch(input: string, pattern: string) -> (output: bool)",
     .shape = RegexShape,
     .cpu = FullMatchCpu},
    {.signature = "StaticRegexFullMatch(input: string) -> (output: bool)",
     .attrs = "pattern: string",
     .shape = RegexShape,
     .cpu = FullMatchCpu},
    {.signature =
         "RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string)",
     .attrs = "replace_global: bool = true",
     .shape = RegexShape,
     .cpu = ReplaceCpu},
    {.signature = "StaticRegexReplace(input: string) -> (output: string)",
     .attrs = "pattern: string; rewrite: string; replace_global: bool = true",
     .shape = RegexShape,
     .cpu = ReplaceCpu},
};

}  // namespace

OpList RegexOps() { return kOps; }

}  // namespace tenon
