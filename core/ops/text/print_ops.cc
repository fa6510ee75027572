// Ops that show tensors to people: Assert, Print, PrintV2 and StringFormat.
#include <atomic>
#include <cstdio>

#include "core/base/log.h"
#include "core/graph/confinement.h"
#include "core/ops/text/numbers.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

void AppendElement(std::string& out, const Tensor& tensor, int64_t index, bool quote_strings) {
  constexpr TypeSet kPrintable = kReals | Types(DType::kBool, DType::kString);
  if (!Contains(kPrintable, tensor.dtype())) {
    out += '?';
    return;
  }
  Dispatch<kPrintable>(tensor.dtype(), [&]<typename T>() {
    const T& value = tensor.data<T>()[index];
    if constexpr (std::is_same_v<T, TString>) {
      const char* quote = quote_strings ? "\"" : "";
      out += StrCat(quote, Escape(value, /*keep_utf8=*/true), quote);
    } else if constexpr (std::is_integral_v<T>) {
      out += StrCat(+value);
    } else {
      AppendRoundTrip(out, value);
    }
  });
}

// A negative limit is none.
int64_t ClampLimit(int64_t limit, const Tensor& tensor) {
  return limit < 0 ? tensor.size() : std::min(limit, tensor.size());
}

// Shows the first `limit` elements on one line, as in "[[1 2][3...]]".
void AppendLeadingElements(std::string& out, const Tensor& tensor, int64_t limit) {
  const int64_t shown = ClampLimit(limit, tensor);
  // How many of the inner dimensions start or end at this element.
  const auto boundaries = [&](int64_t index) {
    int count = 0;
    for (int axis = tensor.rank() - 1; axis > 0 && index % tensor.dim(axis) == 0; --axis) {
      index /= tensor.dim(axis);
      ++count;
    }
    return count;
  };
  out += '[';
  int depth = 0;
  for (int64_t i = 0; i < shown; ++i) {
    const int opened = boundaries(i);
    if (i > 0 && opened == 0) out += ' ';
    out.append(opened, '[');
    AppendElement(out, tensor, i, /*quote_strings=*/false);
    const int closed = boundaries(i + 1);
    out.append(closed, ']');
    depth += opened - closed;
    if (i + 1 == shown && closed == 0 && depth > 0) out += "...";
  }
  out.append(depth, ']');
  out += shown < tensor.size() ? "...]" : "]";
}

// Shows `edge` elements at both ends of each dimension from `axis` on, as NumPy does.
void AppendEdges(std::string& out, const Tensor& tensor, int64_t edge, int axis, int64_t first) {
  if (axis == tensor.rank()) return AppendElement(out, tensor, first, /*quote_strings=*/true);
  const AxisSplit split = tensor.shape().SplitAt(axis);
  const std::string gap = axis + 1 == tensor.rank() ? " "
                                                    : std::string(tensor.rank() - axis - 1, '\n') +
                                                          std::string(axis + 1, ' ');
  out += '[';
  for (int64_t i = 0; i < split.length; ++i) {
    if (i == edge && i < split.length - edge) {
      out += gap + "...";
      i = split.length - edge - 1;
      continue;
    }
    if (i > 0) out += gap;
    AppendEdges(out, tensor, edge, axis + 1, first + i * split.inner);
  }
  out += ']';
}

// Inputs from the second on.
std::string DescribeData(const Step& s, int64_t limit, std::string_view separator) {
  std::string text;
  for (int i = 1; i < s.num_inputs(); ++i) {
    if (i > 1) text += separator;
    AppendLeadingElements(text, s.input(i), limit);
  }
  return text;
}

void Write(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void AssertShape(ShapeContext& c) {
  if (c.at_run_time()) c.InputWithRank(0, 0);
}

Kernel AssertCpu(const BindContext& c) {
  return [limit = c.attrs().Int("summarize")](Step& s) {
    if (*s.in<bool>(0)) return;
    Fail(Code::kInvalidArgument, "assertion failed: ", DescribeData(s, limit, " "));
  };
}

Kernel PrintCpu(const BindContext& c) {
  return [&attrs = c.attrs(), calls = c.NodeState<std::atomic<int64_t>>()](Step& s) {
    const int64_t first_n = attrs.Int("first_n");
    if (first_n < 0 || calls->fetch_add(1) < first_n) {
      const std::string line =
          attrs.String("message") + DescribeData(s, attrs.Int("summarize"), "") + '\n';
      if (!SendToLogListeners(line)) Write(stderr, line);
    }
    s.SetOutput(0, s.Take(0));
  };
}

void AppendToFile(const std::string& path, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) {
    Fail(errno == ENOENT ? Code::kNotFound : Code::kPermissionDenied, "cannot append to ", path);
  }
  Write(file, text);
  const bool failed = std::ferror(file) != 0;
  std::fclose(file);
  if (failed) Fail(Code::kResourceExhausted, "cannot write to ", path);
}

Kernel PrintV2Cpu(const BindContext& c) {
  constexpr std::string_view kFileScheme = "file://";
  const std::string& stream = c.attrs().String("output_stream");
  const bool is_file = stream.starts_with(kFileScheme);
  Require(is_file || stream == "stdout" || stream == "stderr" || stream == "log(info)" ||
              stream == "log(warning)" || stream == "log(error)",
          "output_stream must be stdout, stderr, log(info), log(warning), log(error) or "
          "file://PATH, but is ",
          Quoted{stream});
  return [&stream, &attrs = c.attrs(), &end = c.attrs().String("end"),
          path = is_file ? stream.substr(kFileScheme.size()) : "", is_file](Step& s) {
    const std::string text = StrCat(s.in<TString>(0)->view(), end);
    if (is_file) {
      RequireFileAccess(attrs, path, Access::kWrite);
      return AppendToFile(path, text);
    }
    if (SendToLogListeners(text)) return;
    Write(stream == "stdout" ? stdout : stderr, text);
  };
}

// The text before, between and after the placeholders.
std::vector<std::string_view> SplitTemplate(const Attrs& attrs) {
  std::string_view rest = attrs.String("template");
  const std::string& placeholder = attrs.String("placeholder");
  std::vector<std::string_view> parts;
  // An empty placeholder stands between every two bytes.
  for (size_t at = 0; (at = rest.find(placeholder, placeholder.empty() ? 1 : 0)) < rest.size();) {
    parts.push_back(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  }
  parts.push_back(rest);
  return parts;
}

void StringFormatShape(ShapeContext& c) {
  const size_t placeholders = SplitTemplate(c.attrs()).size() - 1;
  Require(placeholders == c.num_inputs(), "the template has ", placeholders,
          " placeholders, but there are ", c.num_inputs(), " inputs");
  c.SetOutput(0, {});
}

Kernel StringFormatCpu(const BindContext& c) {
  return [parts = SplitTemplate(c.attrs()), edge = c.attrs().Int("summarize")](Step& s) {
    std::string text(parts[0]);
    for (int i = 0; i < s.num_inputs(); ++i) {
      AppendEdges(text, s.input(i), ClampLimit(edge, s.input(i)), 0, 0);
      text += parts[i + 1];
    }
    SetText(*s.out<TString>(0), text);
  };
}

constexpr OpSpec kOps[] = {
    {.signature = "Assert(condition: bool, data: T) -> ()",
     .attrs = "T: list(type) >= 1; summarize: int = 3",
     .shape = AssertShape,
     .cpu = AssertCpu,
     .effect = Effect::kOther},
    {.signature = "Print(input: T, data: U) -> (output: T)",
     .attrs = "T: type; U: list(type) >= 0; message: string = ''; first_n: int = -1; "
              "summarize: int = 3",
     .shape = SameShapeAsInput,
     .cpu = PrintCpu,
     .effect = Effect::kOther,
     .kept_inputs = "input"},
    {.signature = "PrintV2(input: string) -> ()",
     .attrs = "output_stream: string = 'stderr'; end: string = '\n'",
     .shape = [](ShapeContext& c) { c.InputWithRank(0, 0); },
     .cpu = PrintV2Cpu,
     .effect = Effect::kOther},
    {.signature = "StringFormat(inputs: T) -> (output: string)",
     .attrs = "T: list(type) >= 0; template: string = '%s'; placeholder: string = '%s'; "
              "summarize: int = 3",
     .shape = StringFormatShape,
     .cpu = StringFormatCpu},
};

}  // namespace

OpList PrintOps() { return kOps; }

}  // namespace tenon
