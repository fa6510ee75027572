#include "core/io/signature_runner.h"

#include <algorithm>
#include <array>
#include <shared_mutex>
#include <unordered_map>

#include "core/base/small_array.h"

namespace tenon {
namespace {

bool IsPlaceholder(const Node& node) {
  return node.op->name == "Placeholder" || node.op->name == "PlaceholderV2" ||
         node.op->name == "PlaceholderWithDefault";
}

std::string ComponentName(const TensorInfo& info, size_t index) {
  constexpr std::array kSparseParts = {"indices", "values", "dense_shape"};
  if (info.encoding == TensorInfo::Encoding::kDense) return info.key;
  const bool is_sparse =
      info.encoding == TensorInfo::Encoding::kSparse || info.type_name == "SparseTensorSpec";
  if (is_sparse && index < kSparseParts.size()) return StrCat(info.key, "/", kSparseParts[index]);
  if (info.type_name != "RaggedTensorSpec") return StrCat(info.key, "/", index);
  return index == 0 ? StrCat(info.key, "/values") : StrCat(info.key, "/row_splits_", index - 1);
}

// The shape that a placeholder declares. Other nodes would need inference over the whole graph.
Shape DeclaredShape(const Graph& graph, const Output& output) {
  return IsPlaceholder(*output.node) ? graph.ShapeOf(output) : Shape::UnknownRank();
}

std::vector<SignatureTensor> Resolve(std::span<const TensorInfo> infos, const Graph& graph) {
  std::vector<SignatureTensor> tensors;
  for (const TensorInfo& info : infos) {
    const bool is_dense = info.encoding == TensorInfo::Encoding::kDense;
    for (size_t i = 0; i < info.tensors.size(); ++i) {
      SignatureTensor tensor{.name = ComponentName(info, i), .tensor_name = info.tensors[i]};
      tensor.dtype = info.dtype;
      if (is_dense) tensor.shape = info.shape;
      try {
        tensor.output = graph.FindOutput(tensor.tensor_name);
        if (tensor.output.dtype() != DType::kInvalid) tensor.dtype = tensor.output.dtype();
        if (!is_dense) tensor.shape = DeclaredShape(graph, tensor.output);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the runs that use it report it.
      }
      tensors.push_back(std::move(tensor));
    }
  }
  return tensors;
}

// The inputs or the outputs of a signature.
struct Side {
  const char* noun;
  const std::string& key;
  std::span<const SignatureTensor> tensors;

  std::string Names() const {
    std::string names;
    for (const SignatureTensor& tensor : tensors) {
      names += StrCat(names.empty() ? "'" : ", '", tensor.name, "'");
    }
    return names.empty() ? "none" : names;
  }

  void CheckCount(const char* const* names, size_t count) const {
    if (names != nullptr || count == tensors.size()) return;
    Fail(Code::kInvalidArgument, "signature '", key, "' has ", tensors.size(), " ", noun, "s (",
         Names(), "), but the call has ", count);
  }

  // The place in the signature of the caller's item `i`.
  size_t Locate(const char* const* names, size_t i) const {
    const size_t index = names == nullptr ? i : Find(names[i], i);
    if (tensors[index].output.node == nullptr) {
      Fail(Code::kNotFound, noun, " '", tensors[index].name, "' of signature '", key,
           "' names the tensor '", tensors[index].tensor_name, "', which is not in the graph");
    }
    return index;
  }

  size_t Find(const char* name, size_t likely_index) const {
    Require(name != nullptr, "the name of ", noun, " ", likely_index, " is NULL");
    const std::string_view wanted = name;
    if (likely_index < tensors.size() && tensors[likely_index].name == wanted) return likely_index;
    const auto found = std::ranges::find(tensors, wanted, &SignatureTensor::name);
    if (found == tensors.end()) {
      Fail(Code::kInvalidArgument, "signature '", key, "' has no ", noun, " '", name, "'; its ",
           noun, "s are ", Names());
    }
    return found - tensors.begin();
  }
};

std::vector<Output> OutputsInGraph(std::span<const SignatureTensor> tensors) {
  std::vector<Output> outputs;
  for (const SignatureTensor& tensor : tensors) {
    const bool is_new = std::ranges::find(outputs, tensor.output) == outputs.end();
    if (tensor.output.node != nullptr && is_new) outputs.push_back(tensor.output);
  }
  return outputs;
}

TensorInfo Describe(const Graph& graph, const Output& output) {
  TensorInfo info;
  info.key = output.index == 0 ? output.node->name : StrCat(output);
  info.dtype = output.dtype();
  info.tensors = {StrCat(output)};
  try {
    info.shape = graph.ShapeOf(output);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it stays unknown; a run says why.
  }
  return info;
}

std::vector<Output> UnreadOutputs(const Graph& graph) {
  std::vector<Output> outputs;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    Node* node = graph.node(id);
    if (node->inputs.empty() || !node->consumers.empty() || !node->control_consumers.empty()) {
      continue;
    }
    // Loops and branches leave some of these unread, and they may hold no value.
    if (node->op->name == "Exit" || node->op->name == "Switch") continue;
    for (int i = 0; i < node->num_outputs(); ++i) {
      const DType dtype = node->op->outputs[i].carried();
      if (dtype != DType::kResource && dtype != DType::kVariant) outputs.push_back({node, i});
    }
  }
  return outputs;
}

std::vector<Output> PlaceholdersBehind(const Graph& graph, std::span<const Output> outputs) {
  std::vector<bool> seen(graph.num_nodes());
  std::vector<Node*> pending;
  const auto visit = [&](Node* node) {
    if (!seen[node->id]) pending.push_back(node);
    seen[node->id] = true;
  };
  for (const Output& output : outputs) visit(output.node);
  std::vector<Output> placeholders;
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (IsPlaceholder(*node)) placeholders.push_back({node, 0});
    for (const Output& input : node->inputs) visit(input.node);
    for (Node* input : node->control_inputs) visit(input);
  }
  return placeholders;
}

}  // namespace

SignatureRunner::SignatureRunner(const Signature& signature, std::shared_ptr<const Graph> graph)
    : graph_(std::move(graph)), key_(signature.key), method_name_(signature.method_name) {
  const std::shared_lock lock(graph_->mutex());
  inputs_ = Resolve(signature.inputs, *graph_);
  outputs_ = Resolve(signature.outputs, *graph_);
  std::unordered_map<std::string, size_t> first_by_tensor;
  for (const SignatureTensor& input : inputs_) {
    const std::string tensor = input.output.node != nullptr ? StrCat(input.output) : "";
    feed_of_input_.push_back(first_by_tensor.emplace(tensor, feed_of_input_.size()).first->second);
  }
}

void SignatureRunner::Run(Session& session, const char* const* input_names,
                          std::span<const Tensor* const> values, const char* const* output_names,
                          std::span<Tensor> results, const RunOptions& options) const {
  Require(session.graph() == graph_, "signature '", key_, "' is not of this session's graph");
  const Side in{"input", key_, inputs_};
  const Side out{"output", key_, outputs_};
  in.CheckCount(input_names, values.size());
  out.CheckCount(output_names, results.size());

  const SmallArray<const Tensor*> given(inputs_.size());
  size_t num_feeds = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t index = in.Locate(input_names, i);
    const SignatureTensor& input = inputs_[index];
    Require(values[i]->dtype() == input.dtype || input.dtype == DType::kInvalid, "input '",
            input.name, "' of signature '", key_, "' must be ", input.dtype, input.shape,
            ", but got ", *values[i]);
    const Tensor*& feed = given[feed_of_input_[index]];
    Require(feed == nullptr || Identical(*feed, *values[i]), "input '", input.name,
            "' (the tensor ", input.tensor_name, ") is given twice, with different values");
    num_feeds += feed == nullptr ? 1 : 0;
    feed = values[i];
  }

  // Feeding in the signature's order, whatever the caller's, lets all callers share one program.
  const SmallArray<Output> feeds(num_feeds);
  const SmallArray<const Tensor*> fed(num_feeds);
  for (size_t index = 0, i = 0; index < inputs_.size(); ++index) {
    if (given[index] == nullptr) continue;
    feeds[i] = inputs_[index].output;
    fed[i++] = given[index];
  }
  const SmallArray<Output> fetches(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    fetches[i] = outputs_[out.Locate(output_names, i)].output;
  }

  try {
    session.Run({.feeds = feeds, .fetches = fetches}, fed, results, options);
  } catch (Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    error.AddContext(StrCat("signature '", key_, "'", DescribeDoubtfulInputs(given)));
    throw;
  }
}

std::string SignatureRunner::DescribeDoubtfulInputs(std::span<const Tensor* const> given) const {
  std::string doubts;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const SignatureTensor& input = inputs_[i];
    const char* separator = doubts.empty() ? " (" : "; ";
    const Tensor* value = given[feed_of_input_[i]];
    if (value == nullptr) {
      doubts += StrCat(separator, "input '", input.name, "' is missing");
    } else if (!input.shape.IsCompatibleWith(value->shape())) {
      doubts += StrCat(separator, "input '", input.name, "' should have shape ", input.shape,
                       ", but has ", value->shape());
    }
  }
  return doubts.empty() ? doubts : doubts + ")";
}

std::vector<std::string> SignatureRunner::UnsupportedOps() const {
  const std::vector<Output> feeds = OutputsInGraph(inputs_);
  const std::vector<Output> fetches = OutputsInGraph(outputs_);
  return tenon::UnsupportedOps(*graph_, {.feeds = feeds, .fetches = fetches});
}

std::vector<std::string> SignatureRunner::GpuFallbackOps() const {
  const std::vector<Output> feeds = OutputsInGraph(inputs_);
  const std::vector<Output> fetches = OutputsInGraph(outputs_);
  return tenon::GpuFallbackOps(*graph_, {.feeds = feeds, .fetches = fetches});
}

Signature InferSignature(const Graph& graph, std::span<const std::string> output_names) {
  const std::shared_lock lock(graph.mutex());
  std::vector<Output> outputs;
  for (const std::string& name : output_names) outputs.push_back(graph.FindOutput(name));
  if (output_names.empty()) outputs = UnreadOutputs(graph);

  Signature signature;
  signature.key = "serving_default";
  for (const Output& input : PlaceholdersBehind(graph, outputs)) {
    signature.inputs.push_back(Describe(graph, input));
  }
  for (const Output& output : outputs) signature.outputs.push_back(Describe(graph, output));
  std::ranges::sort(signature.inputs, {}, &TensorInfo::key);
  std::ranges::sort(signature.outputs, {}, &TensorInfo::key);
  return signature;
}

}  // namespace tenon
