#include "core/passes/batch_projections.h"

#include <algorithm>

#include "core/passes/match.h"

namespace tenon {
namespace {

bool IsLoopInvariant(const Body& body, const Value* value) {
  const size_t index = std::ranges::find(body.params(), value) - body.params().begin();
  return index < body.params().size() && index < body.results().size() &&
         body.results()[index] == nullptr;
}

}  // namespace

void BatchProjections(Body& body) {
  for (Instr& product : body.instrs()) {
    if (!product.is_pure() || !product.Is("MatMul") || product.output()->dtype != DType::kFloat ||
        product.attrs().Bool("transpose_a") || product.attrs().Bool("transpose_b")) {
      continue;
    }
    Value* weights = product.inputs[1];
    const Instr* item = MadeBy(product.inputs[0], {"TensorListGetItem"});
    if (item == nullptr || !IsLoopInvariant(body, item->inputs[0]) ||
        weights->constant() == nullptr || weights->shape().rank() != 2) {
      continue;
    }
    const Shape shape = product.output()->shape();
    Instr* batched = body.Replace(&product, "_ProjectListItem",
                                  {item->inputs[0], item->inputs[1], item->inputs[2], weights});
    batched->output()->facts.shape = shape;
  }
}

}  // namespace tenon
