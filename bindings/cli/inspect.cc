// `tenon show` and `tenon check`.

#include <filesystem>
#include <iostream>

#include "bindings/cli/elements.h"
#include "bindings/cli/model.h"
#include "tenon/gpu.h"

namespace tenon::cli {
namespace {

void PrintHeading(const MetaGraph& graph, bool is_first) {
  if (!is_first) std::cout << '\n';
  std::cout << (graph.tags ? "tags: " + Printable(Join(*graph.tags, ",")) : "frozen graph") << '\n';
  if (graph.signatures.empty()) std::cout << "  no signatures\n";
}

void PrintSignature(const TN_Signature* signature) {
  std::cout << "  signature " << Printable(TN_SignatureKey(signature)) << '\n';
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const char* role, const TN_TensorInfo& info) {
    rows.push_back({role, info.name, Describe(info.type, info.dims, info.num_dims),
                    Concat(info.tensor_name, info.output.oper ? "" : " (not in the graph)")});
  };
  for (const TN_TensorInfo* input : InputsOf(signature)) add("input", *input);
  for (const TN_TensorInfo* output : OutputsOf(signature)) add("output", *output);
  PrintTable(rows, "llll", 4);
}

// Takes over `ops`. Returns "" if there are none.
std::string DescribeUnsupported(TN_Strings* ops) {
  const std::vector<std::string> names = ToVector(Owned<TN_Strings>(ops).get());
  return names.empty() ? "" : "unsupported ops: " + Join(names, ", ");
}

// Returns "" if there are none.
std::string DescribeProblems(const TN_Signature* signature) {
  const Status status;
  TN_Strings* ops = TN_SignatureUnsupportedOps(signature, status);
  if (ops == nullptr) return TF_Message(status);
  std::vector<std::string> problems = {DescribeUnsupported(ops)};
  for (const auto& infos : {InputsOf(signature), OutputsOf(signature)}) {
    for (const TN_TensorInfo* info : infos) {
      if (info->output.oper == nullptr)
        problems.push_back(Concat("the graph has no tensor ", info->tensor_name));
    }
  }
  std::erase(problems, "");
  return Join(problems, "; ");
}

// Falling back is slow, but it is not a failure.
std::string DescribeOnGpu(const TN_Signature* signature) {
  const Status status;
  const Owned<TN_Strings> ops(status.Check(TN_SignatureGpuFallbackOps(signature, status)));
  const std::vector<std::string> names = ToVector(ops.get());
  return names.empty() ? "ok" : "ok; falls back to the CPU: " + Join(names, ", ");
}

// The checkpoint that `path` names: by its prefix, by one of its files, or as a directory's latest.
std::optional<std::string> FindCheckpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
      if (std::filesystem::exists(path / name, ignored)) return std::nullopt;
    }
    const Status status;
    const Owned<TN_Strings> latest(
        status.Check(TN_LatestCheckpoint(path.c_str(), nullptr, status)));
    if (const char* prefix = TN_StringsAt(latest.get(), 0)) return prefix;
  }
  const std::string extension = ExtensionOf(path);
  if (extension == ".pb" || extension == ".pbtxt" || extension == ".graphdef") return std::nullopt;
  std::filesystem::path prefix = path;
  if (extension == ".index" || extension == ".meta" || extension.starts_with(".data-")) {
    prefix.replace_extension();
  }
  return TN_CheckpointExists(prefix.c_str()) ? std::optional(prefix.string()) : std::nullopt;
}

void PrintCheckpoint(const std::string& prefix) {
  const Status status;
  const Owned<TN_Checkpoint> checkpoint(status.Check(TN_OpenCheckpoint(prefix.c_str(), status)));
  std::vector<std::vector<std::string>> rows;
  while (const TN_StoredTensor* each = TN_CheckpointAt(checkpoint.get(), rows.size())) {
    rows.push_back({each->name, Describe(each->type, each->dims, each->num_dims)});
  }
  std::cout << "checkpoint " << Printable(prefix) << '\n';
  PrintTable(rows, "ll", 2);
}

}  // namespace

int Show(const Options& options) {
  if (const std::optional<std::string> prefix = FindCheckpoint(options.model)) {
    PrintCheckpoint(*prefix);
    return 0;
  }
  const std::vector<MetaGraph> graphs = Inspect(options);
  for (const MetaGraph& graph : graphs) {
    PrintHeading(graph, &graph == graphs.data());
    for (const TN_Signature* signature : graph.signatures) PrintSignature(signature);
  }
  return 0;
}

int Check(const Options& options) {
  bool all_run = true;
  const std::vector<MetaGraph> graphs = Inspect(options);
  for (const MetaGraph& graph : graphs) {
    PrintHeading(graph, &graph == graphs.data());
    std::vector<std::vector<std::string>> rows;
    const Status status;
    const std::string at_load = DescribeUnsupported(
        status.Check(TN_SignaturesUnsupportedLoadOps(graph.owner.get(), status)));
    if (!at_load.empty()) rows.push_back({"(loading)", at_load});
    all_run &= at_load.empty();
    for (const TN_Signature* signature : graph.signatures) {
      std::string verdict = DescribeProblems(signature);
      all_run &= verdict.empty();
      if (verdict.empty()) verdict = options.device == "gpu" ? DescribeOnGpu(signature) : "ok";
      rows.push_back({TN_SignatureKey(signature), verdict});
    }
    PrintTable(rows, "ll", 2);
  }
  return all_run ? 0 : 1;
}

}  // namespace tenon::cli
