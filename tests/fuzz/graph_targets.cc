// The targets that go through a session: whole graphs, models, and the ops that parse bytes.

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <stdexcept>
#include <vector>

#include "core/base/file.h"
#include "core/io/crc32c.h"
#include "proto/saved_model.pb.h"
#include "tenon/graph.h"
#include "tenon/owned.h"
#include "tests/fuzz/targets.h"

namespace tenon::fuzz {
namespace {

constexpr size_t kMaxRunsPerGraph = 12;
constexpr int64_t kTimeoutMillis = 200;  // A changed loop may never end.

// A generated graph must not touch the machine's files, whatever paths it comes to hold.
template <typename Nodes>
void Disarm(Nodes& nodes) {
  static const std::set<std::string_view> kUseFiles = {
      "Save",      "SaveSlices", "SaveV2",  "MergeV2Checkpoints",
      "WriteFile", "ReadFile",   "PrintV2", "Print"};
  for (proto::NodeDef& node : nodes) {
    if (kUseFiles.contains(node.op())) node.set_op("NoOp");
    for (proto::AttrEntry& attr : *node.mutable_attr()) {
      if (attr.key() == "storage_type") attr.mutable_value()->set_i(0);
    }
  }
}

void Disarm(proto::GraphDef& graph) {
  Disarm(*graph.mutable_node());
  for (auto& function : *graph.mutable_library()->mutable_function()) {
    Disarm(*function.mutable_node_def());
  }
}

// Reads every byte, so that the sanitizer sees a tensor that is smaller than it claims.
void Touch(const TF_Tensor* tensor) {
  const char* data = static_cast<const char*>(TF_TensorData(tensor));
  if (TF_TensorType(tensor) == TF_STRING) {
    const auto* cells = reinterpret_cast<const TF_TString*>(data);
    for (int64_t i = 0; i < TF_TensorElementCount(tensor); ++i) {
      Crc32c({TF_StringGetDataPointer(cells + i), TF_StringGetSize(cells + i)});
    }
  } else if (data != nullptr) {
    Crc32c({data, TF_TensorByteSize(tensor)});
  }
}

class Runner {
 public:
  Runner() {
    TN_SessionOptionsSetThreads(session_options_.get(), 1);
    TN_RunOptionsSetTimeout(run_options_.get(), kTimeoutMillis);
  }

  bool Import(const proto::GraphDef& graph_def) {
    const std::string bytes = graph_def.SerializeAsString();
    const TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
    TF_GraphImportGraphDef(graph(), &buffer, nullptr, status_.get());
    if (ok()) session_.reset(TF_NewSession(graph(), session_options_.get(), status_.get()));
    return ok();
  }

  bool Load(std::span<const TN_MemoryFile> files) {
    const char* tag = "serve";
    session_.reset(TN_LoadSessionFromMemory(session_options_.get(), nullptr, files.data(),
                                            files.size(), &tag, 1, graph(), nullptr,
                                            status_.get()));
    return ok();
  }

  // Returns the outputs of `oper`, or none after a failure.
  std::vector<Owned<TF_Tensor>> Run(TF_Operation* oper, TF_Operation* fed = nullptr,
                                    TF_Tensor* value = nullptr) {
    std::vector<TF_Output> outputs;
    for (int i = 0; i < TF_OperationNumOutputs(oper); ++i) outputs.push_back({oper, i});
    std::vector<TF_Tensor*> values(outputs.size());
    const TF_Output input = {fed, 0};
    TN_SessionRun(session_.get(), run_options_.get(), &input, &value, fed != nullptr ? 1 : 0,
                  outputs.data(), values.data(), values.size(), &oper, 1, status_.get());
    return Keep(values);
  }

  void RunSignatures() {
    const TN_Signatures* signatures = TN_SessionSignatures(session_.get());
    for (int i = 0; i < TN_SignaturesCount(signatures); ++i) {
      const TN_Signature* signature = TN_SignaturesAt(signatures, i);
      std::vector<Owned<TF_Tensor>> owners;
      std::vector<TF_Tensor*> inputs;
      for (int j = 0; j < TN_SignatureNumInputs(signature); ++j) {
        inputs.push_back(owners.emplace_back(Zeros(*TN_SignatureInput(signature, j))).get());
      }
      std::vector<TF_Tensor*> outputs(TN_SignatureNumOutputs(signature));
      TN_SessionRunSignature(session_.get(), run_options_.get(), signature, nullptr, inputs.data(),
                             inputs.size(), nullptr, outputs.data(), outputs.size(), status_.get());
      Keep(outputs);
    }
  }

  TF_Graph* graph() const { return graph_.get(); }
  bool ok() const { return TF_GetCode(status_.get()) == TF_OK; }
  const char* message() const { return TF_Message(status_.get()); }

 private:
  static TF_Tensor* Zeros(const TN_TensorInfo& info) {
    std::vector<int64_t> dims(info.dims, info.dims + std::clamp(info.num_dims, 0, 4));
    size_t bytes = info.type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(info.type);
    for (int64_t& dim : dims) {
      if (dim < 0 || dim > 16) dim = 2;
      bytes *= dim;
    }
    TF_Tensor* tensor = TF_AllocateTensor(info.type, dims.data(), dims.size(), bytes);
    if (tensor != nullptr && bytes > 0) std::memset(TF_TensorData(tensor), 0, bytes);
    return tensor;
  }

  std::vector<Owned<TF_Tensor>> Keep(const std::vector<TF_Tensor*>& values) const {
    if (!ok()) return {};
    for (const TF_Tensor* value : values) Touch(value);
    return {values.begin(), values.end()};
  }

  Owned<TF_Status> status_{TF_NewStatus()};
  Owned<TF_SessionOptions> session_options_{TF_NewSessionOptions()};
  Owned<TN_RunOptions> run_options_{TN_NewRunOptions()};
  Owned<TF_Graph> graph_{TF_NewGraph()};
  Owned<TF_Session> session_;
};

bool IsUnread(TF_Operation* oper) {
  for (int i = 0; i < TF_OperationNumOutputs(oper); ++i) {
    if (TF_OperationOutputNumConsumers({oper, i}) > 0) return false;
  }
  return TF_OperationNumControlOutputs(oper) == 0;
}

// Feeds bytes to each node of a graph in tests/fuzz/parsers whose name starts with "parse".
class Parsers {
 public:
  explicit Parsers(const std::string& name) {
    proto::GraphDef graph_def;
    const std::string path = "tests/fuzz/parsers/" + name + ".pbtxt";
    if (!google::protobuf::TextFormat::ParseFromString(ReadWholeFile(path), &graph_def) ||
        !runner_.Import(graph_def)) {
      throw std::logic_error(path + " is not a valid graph: " + runner_.message());
    }
  }

  bool Run(std::string_view input) {
    const Owned<TF_Tensor> bytes(TF_AllocateTensor(TF_STRING, nullptr, 0, sizeof(TF_TString)));
    // A view has no spare capacity, which would hide a short overrun.
    TF_StringAssignView(static_cast<TF_TString*>(TF_TensorData(bytes.get())), input.data(),
                        input.size());
    bool accepted = false;
    size_t position = 0;
    while (TF_Operation* oper = TF_GraphNextOperation(runner_.graph(), &position)) {
      if (!std::string_view(TF_OperationName(oper)).starts_with("parse")) continue;
      runner_.Run(oper, TF_GraphOperationByName(runner_.graph(), "bytes"), bytes.get());
      accepted |= runner_.ok();
    }
    return accepted;
  }

 private:
  Runner runner_;
};

}  // namespace

bool RunGraphDef(std::string_view input) {
  proto::GraphDef graph_def;
  if (!graph_def.ParseFromArray(input.data(), input.size())) return false;
  Disarm(graph_def);
  Runner runner;
  if (!runner.Import(graph_def)) return false;
  std::vector<TF_Operation*> last;
  TF_Operation* data = nullptr;
  size_t position = 0;
  while (TF_Operation* oper = TF_GraphNextOperation(runner.graph(), &position)) {
    if (IsUnread(oper)) {
      if (last.size() < kMaxRunsPerGraph) last.push_back(oper);
    } else if (data == nullptr && std::strcmp(TF_OperationOpType(oper), "Const") == 0) {
      data = oper;
    }
  }
  // Constants are folded. With one of them fed, the fusions and the memory plan come into play.
  for (TF_Operation* oper : last) runner.Run(oper);
  if (data == nullptr) return true;
  for (const Owned<TF_Tensor>& value : runner.Run(data)) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      for (TF_Operation* oper : last) runner.Run(oper, data, value.get());
    }
  }
  return true;
}

// The input is saved_model.pb. The other files are those of whichever model it lets load.
bool RunSavedModel(std::string_view input) {
  proto::SavedModel model;
  if (!model.ParseFromArray(input.data(), input.size())) return false;
  for (auto& meta_graph : *model.mutable_meta_graphs()) Disarm(*meta_graph.mutable_graph_def());
  const std::string bytes = model.SerializeAsString();
  const bool has_assets = input.find("words.txt") != std::string_view::npos;
  const std::string folder = has_assets ? "tests/models/vocabulary" : "tests/models/sampler";
  std::vector<TN_MemoryFile> files = {{"saved_model.pb", bytes.data(), bytes.size()}};
  std::set<std::string> contents;
  for (const char* path : {"variables/variables.index", "variables/variables.data-00000-of-00001",
                           "assets/words.txt"}) {
    if (!PathExists(JoinPath(folder, path))) continue;
    const std::string& content = *contents.insert(ReadWholeFile(JoinPath(folder, path))).first;
    files.push_back({path, content.data(), content.size()});
  }
  Runner runner;
  if (!runner.Load(files)) return false;
  runner.RunSignatures();
  return true;
}

bool RunExample(std::string_view input) {
  static Parsers parsers("example");
  return parsers.Run(input);
}

bool RunImage(std::string_view input) {
  static Parsers parsers("image");
  return parsers.Run(input);
}

bool RunWav(std::string_view input) {
  static Parsers parsers("wav");
  return parsers.Run(input);
}

}  // namespace tenon::fuzz
