#include "core/graph/widen.h"

#include <algorithm>
#include <vector>

#include "core/base/dispatch.h"
#include "core/base/parallel.h"
#include "core/graph/op_def.h"

namespace tenon {
namespace {

DType WideType(const OpDef& def, const Port& port) {
  if (port.is_ref) return port.dtype;
  if (def.Has(kHalvesAsFloat) && Contains(kHalves, port.dtype)) return DType::kFloat;
  if (def.Has(kSmallIntsAsInt32) && Contains(kSmallInts, port.dtype)) return DType::kInt32;
  return port.dtype;
}

template <typename From, typename To>
void ConvertAs(const Tensor& from, Tensor& to) {
  ParallelFor(from.size(), 1,
              [in = from.data<From>(), out = to.data<To>()](int64_t i, int64_t end) {
                for (; i < end; ++i) out[i] = static_cast<To>(in[i]);
              });
}

void Convert(const Tensor& from, Tensor& to) {
  const bool widens = SizeOf(from.dtype()) < SizeOf(to.dtype());
  Dispatch<kHalves | kSmallInts>((widens ? from : to).dtype(), [&]<typename Narrow>() {
    using Wide = std::conditional_t<std::is_integral_v<Narrow>, int32_t, float>;
    widens ? ConvertAs<Narrow, Wide>(from, to) : ConvertAs<Wide, Narrow>(from, to);
  });
}

class WidenedKernel {
 public:
  WidenedKernel(const TypedOp& op, const BindContext::Node& node,
                std::span<const Tensor* const> inputs, std::span<const Shape> output_shapes)
      : narrow_(op),
        wide_(op),
        output_shapes_(output_shapes.begin(), output_shapes.end()),
        inputs_(inputs.size()),
        outputs_(output_shapes.size()) {
    for (Port& port : wide_.inputs) port.dtype = WideType(*op.def, port);
    for (Port& port : wide_.outputs) port.dtype = WideType(*op.def, port);
    std::vector<const Tensor*> wide_inputs;
    for (int i = 0; i < inputs.size(); ++i) {
      inputs_[i].SetLayout(wide_.inputs[i].carried(), inputs[i]->shape());
      if (op.inputs[i].by_value) Load(i, *inputs[i]);
      wide_inputs.push_back(&inputs_[i].tensor);
      step_inputs_.push_back({&inputs_[i], false});
    }
    const BindContext::Node without_constants{node.name, node.resources};
    kernel_ = op.def->spec.cpu(BindContext(wide_, without_constants, wide_inputs, output_shapes));
  }

  void Run(Step& outer) {
    Step inner(wide_, step_inputs_.data(), outputs_.data(), scratch_, outer.call());
    for (int i = 0; i < inputs_.size(); ++i) Load(i, outer.input(i));
    for (int i = 0; i < outputs_.size(); ++i) {
      if (output_shapes_[i].is_fully_known()) inner.Allocate(i, output_shapes_[i]);
    }
    kernel_.Run(inner);
    for (Slot& input : inputs_) input.tensor.DropData();
    for (int i = 0; i < outputs_.size(); ++i) {
      Tensor& result = outputs_[i].tensor;
      if (wide_.outputs[i].dtype == narrow_.outputs[i].dtype) {
        outer.SetOutput(i, result);
      } else {
        Convert(result, outer.Allocate(i, result.shape()));
      }
      result.DropData();
    }
  }

 private:
  void Load(int i, const Tensor& narrow) {
    Tensor& wide = inputs_[i].tensor;
    if (wide.dtype() == narrow.dtype()) return wide.BorrowData(narrow.data());
    wide.AllocateData();
    Convert(narrow, wide);
  }

  const TypedOp& narrow_;
  TypedOp wide_;
  std::vector<Shape> output_shapes_;
  std::vector<Slot> inputs_;
  std::vector<Step::Input> step_inputs_;
  std::vector<Slot> outputs_;
  Memory scratch_;
  Kernel kernel_;
};

}  // namespace

bool NeedsWidening(const TypedOp& op) {
  if (!op.def->Has(kHalvesAsFloat) && !op.def->Has(kSmallIntsAsInt32)) return false;
  const auto is_narrow = [&](const Port& port) { return WideType(*op.def, port) != port.dtype; };
  return std::ranges::any_of(op.inputs, is_narrow) || std::ranges::any_of(op.outputs, is_narrow);
}

Kernel BindWidened(const TypedOp& op, const BindContext::Node& node,
                   std::span<const Tensor* const> inputs, std::span<const Shape> output_shapes) {
  return [kernel = std::make_unique<WidenedKernel>(op, node, inputs, output_shapes)](Step& step) {
    kernel->Run(step);
  };
}

}  // namespace tenon
