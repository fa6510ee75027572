#include "core/passes/optimize.h"

#include "core/passes/batch_projections.h"
#include "core/passes/chain_convolutions.h"
#include "core/passes/fold_windows.h"
#include "core/passes/fuse_attention.h"
#include "core/passes/fuse_elementwise.h"
#include "core/passes/fuse_epilogues.h"
#include "core/passes/raise_strides.h"
#include "core/passes/recognize_activations.h"
#include "core/passes/recognize_layer_norm.h"
#include "core/passes/shrink_pool_gradients.h"
#include "core/passes/simplify.h"

namespace tenon {
namespace {

using Pass = void (*)(Body&);

// In order. Passes that recognise one op's parts come before those that merge several ops.
// clang-format off
constexpr Pass kPasses[] = {
    Simplify,
    ShrinkPoolGradients,
    RecognizeActivations,
    RecognizeLayerNorm,
    FoldWindows,
    BatchProjections,
    FuseAttention,
    FuseEpilogues,
    RaiseStrides,
    ChainConvolutions,
    FuseResidualIntoLayerNorm,
    FuseElementwise,
};
// clang-format on

}  // namespace

void Optimize(Module& module) {
  for (const Pass pass : kPasses) {
    for (Body& body : module) {
      pass(body);
      body.RemoveUnused();
    }
  }
}

}  // namespace tenon
