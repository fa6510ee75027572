#include "core/passes/optimize.h"

#include <algorithm>

#include "core/passes/batch_projections.h"
#include "core/passes/chain_convolutions.h"
#include "core/passes/fold_windows.h"
#include "core/passes/fuse_attention.h"
#include "core/passes/fuse_elementwise.h"
#include "core/passes/fuse_epilogues.h"
#include "core/passes/fuse_table_updates.h"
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
    FuseTableUpdates,
};
// clang-format on

// Their ops are shaped around a CPU's caches, and have no GPU kernels.
constexpr Pass kCpuPasses[] = {BatchProjections, FuseAttention, ChainConvolutions};

}  // namespace

void Optimize(Module& module, bool for_gpu) {
  for (const Pass pass : kPasses) {
    if (for_gpu && std::ranges::count(kCpuPasses, pass) > 0) continue;
    for (Body& body : module) {
      pass(body);
      body.RemoveUnused();
    }
  }
}

}  // namespace tenon
