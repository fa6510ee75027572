#include <re2/re2.h>

#include <mutex>

#include "core/ops/text/strings.h"

namespace tenon {
namespace {

re2::StringPiece ToPiece(std::string_view text) { return {text.data(), text.size()}; }

// A node's latest pattern. It is compiled on first use, since savers hold patterns that never run,
// and outlives the node's bindings, since compiling costs far more than matching.
class CompiledPattern {
 public:
  std::shared_ptr<const RE2> Get(std::string_view pattern) {
    const std::lock_guard lock(mutex_);
    if (regex_ == nullptr || regex_->pattern() != pattern) {
      regex_ = std::make_shared<const RE2>(ToPiece(pattern), RE2::Quiet);
    }
    Require(regex_->ok(), "the pattern ", Quoted{pattern}, " is invalid: ", regex_->error());
    return regex_;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const RE2> regex_;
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
  return [compiled = c.NodeState<CompiledPattern>(),
          pattern = TextArgument(c, "pattern", 1)](Step& s) {
    const std::shared_ptr<const RE2> regex = compiled->Get(pattern.Get(s));
    for (int64_t i = 0; i < s.input(0).size(); ++i) {
      s.out<bool>(0)[i] = RE2::FullMatch(ToPiece(s.in<TString>(0)[i]), *regex);
    }
  };
}

// On one thread: those that share a pattern contend for its lock on every match.
Kernel ReplaceCpu(const BindContext& c) {
  return [compiled = c.NodeState<CompiledPattern>(), pattern = TextArgument(c, "pattern", 1),
          rewrite = TextArgument(c, "rewrite", 2),
          is_global = c.attrs().Bool("replace_global")](Step& s) {
    const std::shared_ptr<const RE2> regex = compiled->Get(pattern.Get(s));
    const re2::StringPiece replacement = ToPiece(rewrite.Get(s));
    std::string text;
    for (int64_t i = 0; i < s.input(0).size(); ++i) {
      text = s.in<TString>(0)[i].view();
      if (is_global) {
        RE2::GlobalReplace(&text, *regex, replacement);
      } else {
        RE2::Replace(&text, *regex, replacement);
      }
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
