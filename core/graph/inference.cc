#include "core/graph/inference.h"

#include <algorithm>
#include <array>
#include <deque>

#include "core/graph/bind.h"
#include "core/graph/op_def.h"

namespace tenon {
namespace {

constexpr int64_t kUnknown = TensorFacts::kUnknownElement;

void SetPartlyKnown(TensorFacts& facts, Tensor value) {
  const std::vector<int64_t> elements = value.ToInts();
  const bool is_complete = std::ranges::find(elements, kUnknown) == elements.end();
  (is_complete ? facts.value : facts.partial_value) = std::move(value);
}

void InferFromShape(const TypedOp& op, int i, const Shape& shape, TensorFacts& output) {
  if (!shape.has_rank()) return;
  const DType dtype = op.outputs[i].dtype;
  if (op.name == "Shape" || op.name == "ShapeN") {
    std::vector<int64_t> dims(shape.begin(), shape.end());
    std::ranges::replace(dims, kUnknownDim, kUnknown);
    SetPartlyKnown(output, Tensor::FromInts(dtype, {shape.rank()}, dims));
  } else if (op.name == "Rank") {
    output.value = Tensor::Scalar<int32_t>(shape.rank());
  } else if (op.name == "Size" && shape.is_fully_known()) {
    output.value = Tensor::FromInts(dtype, {}, std::array{shape.num_elements()});
  }
}

// Ops that only rearrange elements, so that their kernels carry kUnknown along unharmed.
bool OnlyMovesElements(const TypedOp& op) {
  constexpr std::array<std::string_view, 8> kMovers = {"Cast", "Concat", "ConcatV2",     "GatherV2",
                                                       "Pack", "Slice",  "StridedSlice", "Unpack"};
  return op.def->Has(kViewOfInput) || std::ranges::find(kMovers, op.name) != kMovers.end();
}

bool IsShortIndexVector(DType dtype, const Shape& shape) {
  return Contains(kIndices, dtype) && shape.is_fully_known() && shape.rank() <= 1 &&
         shape.num_elements() <= kMaxRank;
}

void InferPartialValues(const TypedOp& op, const BindContext::Node& node,
                        std::span<const TensorFacts* const> inputs,
                        std::span<TensorFacts> outputs) {
  if (!IsShortIndexVector(op.outputs[0].dtype, outputs[0].shape) || !OnlyMovesElements(op)) return;
  std::deque<Tensor> unknowns;
  std::vector<const Tensor*> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorFacts& input = *inputs[i];
    const Port& port = op.inputs[i];
    if (input.value) {
      tensors.push_back(&input.value);
      continue;
    }
    const bool selects = port.by_value || (port.arg > 0 && op.name != "Concat");
    if (selects || !IsShortIndexVector(port.carried(), input.shape)) return;
    if (!input.partial_value) {
      const std::vector<int64_t> elements(input.shape.num_elements(), kUnknown);
      unknowns.push_back(Tensor::FromInts(port.dtype, input.shape, elements));
    }
    tensors.push_back(input.partial_value ? &input.partial_value : &unknowns.back());
  }
  std::vector<Tensor> results = Evaluate(op, node, tensors);
  for (size_t i = 0; i < results.size(); ++i) SetPartlyKnown(outputs[i], std::move(results[i]));
}

void InferOrThrow(const TypedOp& op, const BindContext::Node& node,
                  std::span<const TensorFacts* const> inputs, size_t max_bytes,
                  std::span<TensorFacts> outputs) {
  if (op.name == "Const") {
    outputs[0].value = op.attrs.GetTensor("value");
    return;
  }
  if (op.def->Has(kReadsShapesOnly) && inputs.size() == outputs.size()) {
    for (int i = 0; i < inputs.size(); ++i) InferFromShape(op, i, inputs[i]->shape, outputs[i]);
    return;
  }
  std::vector<const Tensor*> tensors;
  for (const TensorFacts* input : inputs) {
    if (!input->value) return InferPartialValues(op, node, inputs, outputs);
    tensors.push_back(&input->value);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto max_elements = static_cast<int64_t>(max_bytes / SizeOf(op.outputs[i].dtype));
    if (outputs[i].shape.num_elements() > max_elements) return;
  }
  std::vector<Tensor> results = Evaluate(op, node, tensors);
  for (size_t i = 0; i < results.size(); ++i) outputs[i].value = std::move(results[i]);
}

}  // namespace

std::vector<TensorFacts> InferShapes(const TypedOp& op,
                                     std::span<const TensorFacts* const> inputs) {
  std::vector<TensorFacts> outputs(op.outputs.size());
  if (op.def != nullptr && op.def->spec.shape != nullptr) {
    ShapeContext context(op, inputs, outputs);
    op.def->spec.shape(context);
  }
  return outputs;
}

void InferValues(const TypedOp& op, const BindContext::Node& node,
                 std::span<const TensorFacts* const> inputs, size_t max_bytes,
                 std::span<TensorFacts> outputs) {
  if (op.def == nullptr || outputs.empty() || op.def->spec.effect != Effect::kPure ||
      op.def->Has(kEngineOp) || op.def->Has(kSessionConstant)) {
    return;
  }
  try {
    InferOrThrow(op, node, inputs, max_bytes, outputs);
  } catch (const Error&) {
    // The node may never run. If it does, it reports the error itself.
    for (TensorFacts& output : outputs) output.value = Tensor();
  }
}

Shape ValueAsShape(const TensorFacts& facts) {
  if (facts.shape.rank() != 1 || facts.shape[0] < 0) return Shape::UnknownRank();
  const Tensor& value = facts.value ? facts.value : facts.partial_value;
  if (!value) return Shape::UnknownDims(facts.shape[0]);
  Shape shape(value.ToInts());
  for (Dim& dim : shape) dim = std::max(dim, kUnknownDim);
  return shape;
}

std::vector<HandleType> RelaxHandles(std::span<const HandleType> a, std::span<const HandleType> b) {
  if (a.empty()) std::swap(a, b);
  std::vector<HandleType> relaxed(a.begin(), a.end());
  if (b.empty()) return relaxed;
  if (!std::ranges::equal(a, b, {}, &HandleType::dtype, &HandleType::dtype)) return {};
  for (size_t i = 0; i < b.size(); ++i) relaxed[i].shape = Relax(a[i].shape, b[i].shape);
  return relaxed;
}

}  // namespace tenon
