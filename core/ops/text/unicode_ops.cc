#include "core/ops/array/indexing.h"
#include "core/ops/sparse/row_splits.h"
#include "core/ops/text/strings.h"
#include "core/ops/text/unicode.h"

namespace tenon {
namespace {

// What to do with bad characters.
struct ErrorPolicy {
  explicit ErrorPolicy(const Attrs& attrs)
      : is_strict(attrs.String("errors") == "strict"),
        drops(attrs.String("errors") == "ignore"),
        covers_controls(attrs.Has("replace_control_characters") &&
                        attrs.Bool("replace_control_characters")) {
    const int64_t code = attrs.Int("replacement_char");
    Require(code >= 0 && code <= kMaxCodePoint, "replacement_char ", code, " is not a code point");
    replacement = static_cast<int32_t>(code);
  }

  bool Rejects(int32_t code) const { return code == kMalformed || (covers_controls && code < ' '); }

  bool is_strict;
  bool drops;
  bool covers_controls;
  int32_t replacement;
};

Utf OutputEncoding(const Attrs& attrs) {
  const std::string& name = attrs.String("output_encoding");
  if (name == "UTF-8") return Utf::k8;
  return name == "UTF-16-BE" ? Utf::k16 : Utf::k32;
}

[[noreturn]] void FailBadCharacter(std::string_view text, size_t start) {
  Fail(Code::kInvalidArgument, Quoted{text}, " has an invalid character at byte ", start);
}

void DecodeShape(ShapeContext& c) {
  c.SetOutput(0, {AddDims(c.Input(0).num_elements(), 1)});
  for (int i = 1; i < c.num_outputs(); ++i) c.SetOutput(i, {kUnknownDim});
}

Kernel DecodeCpu(const BindContext& c) {
  return
      [decoder = TextDecoder(c.attrs().String("input_encoding")), policy = ErrorPolicy(c.attrs()),
       codes = std::vector<int32_t>(), starts = std::vector<int64_t>()](Step& s) mutable {
        const bool wants_starts = s.num_outputs() > 2;
        codes.clear();
        starts.clear();
        IndexWriter splits(s.output(0));
        splits.Append(0);
        for (const std::string_view text : s.input(0).values<TString>()) {
          decoder.Decode(text, [&](int32_t code, size_t start) {
            if (policy.Rejects(code)) {
              // Unlike UnicodeTranscode, this op replaces control characters even when strict.
              if (policy.is_strict && code == kMalformed) FailBadCharacter(text, start);
              if (policy.drops) return;
              code = policy.replacement;
            }
            codes.push_back(code);
            if (wants_starts) starts.push_back(static_cast<int64_t>(start));
          });
          splits.Append(std::ssize(codes));
        }
        std::ranges::copy(codes, s.Allocate(1, {std::ssize(codes)}).data<int32_t>());
        if (wants_starts)
          std::ranges::copy(starts, s.Allocate(2, {std::ssize(codes)}).data<int64_t>());
      };
}

Kernel TranscodeCpu(const BindContext& c) {
  return [decoder = TextDecoder(c.attrs().String("input_encoding")),
          policy = ErrorPolicy(c.attrs()), encoding = OutputEncoding(c.attrs())](Step& s) {
    std::string out;
    for (int64_t i = 0; i < s.input(0).size(); ++i) {
      const std::string_view text = s.in<TString>(0)[i];
      out.clear();
      decoder.Decode(text, [&](int32_t code, size_t start) {
        const bool is_bad = policy.Rejects(code);
        if (is_bad && policy.is_strict) FailBadCharacter(text, start);
        if (is_bad && policy.drops) return;
        AppendCodePoint(out, is_bad ? policy.replacement : code, encoding);
      });
      SetText(s.out<TString>(0)[i], out);
    }
  };
}

void EncodeShape(ShapeContext& c) {
  c.InputWithRank(0, 1);
  const Dim splits = c.InputWithRank(1, 1)[0];
  Require(splits != 0, "input_splits cannot be empty");
  c.SetOutput(0, {splits < 0 ? kUnknownDim : splits - 1});
}

bool IsNoncharacter(int32_t code) {
  return (code >= 0xfdd0 && code <= 0xfdef) || (code & 0xfffe) == 0xfffe;
}

Kernel EncodeCpu(const BindContext& c) {
  return [policy = ErrorPolicy(c.attrs()), encoding = OutputEncoding(c.attrs())](Step& s) {
    const Indices splits(s.input(1));
    CheckRowSplitsCover(splits, s.input(0).size(), "input_splits");
    std::string out;
    for (int64_t row = 0; row + 1 < splits.size(); ++row) {
      out.clear();
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        int32_t code = s.in<int32_t>(0)[i];
        const bool is_in_range = code >= 0 && code <= kMaxCodePoint;
        if (!is_in_range || IsSurrogate(code) || IsNoncharacter(code)) {
          Require(!policy.is_strict, "input_values[", i, "] = ", code, " is not a character");
          // To ignore an error here is to encode whatever can be.
          if (policy.drops && !is_in_range) continue;
          if (!policy.drops) code = policy.replacement;
        }
        AppendCodePoint(out, code, encoding);
      }
      SetText(s.out<TString>(0)[row], out);
    }
  };
}

void Scripts(Step& s) {
  std::ranges::transform(s.input(0).values<int32_t>(), s.out<int32_t>(0), ScriptOf);
}

constexpr char kDecodeAttrs[] =
    "input_encoding: string; errors: {strict, replace, ignore} = 'replace'; "
    "replacement_char: int = 65533; replace_control_characters: bool = false; "
    "Tsplits: {int32, int64} = int64";

constexpr OpSpec kOps[] = {
    {.signature = "UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32)",
     .attrs = kDecodeAttrs,
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "UnicodeDecodeWithOffsets(input: string) -> "
                  "(row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64)",
     .attrs = kDecodeAttrs,
     .shape = DecodeShape,
     .cpu = DecodeCpu},
    {.signature = "UnicodeTranscode(input: string) -> (output: string)",
     .attrs = "input_encoding: string; output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}; "
              "errors: {strict, replace, ignore} = 'replace'; replacement_char: int = 65533; "
              "replace_control_characters: bool = false",
     .shape = SameShapeAsInput,
     .cpu = TranscodeCpu},
    {.signature = "UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: string)",
     .attrs = "errors: {ignore, replace, strict} = 'replace'; "
              "output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}; "
              "replacement_char: int = 65533; Tsplits: {int32, int64} = int64",
     .shape = EncodeShape,
     .cpu = EncodeCpu},
    {.signature = "UnicodeScript(input: int32) -> (output: int32)",
     .shape = SameShapeAsInput,
     .cpu = Always<Scripts>},
};

}  // namespace

OpList UnicodeOps() { return kOps; }

}  // namespace tenon
