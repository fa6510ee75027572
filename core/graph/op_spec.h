// What an op's author writes. docs/architecture.md walks through an example.
#pragma once

#include <cstdint>
#include <span>

#include "core/graph/kernel.h"
#include "core/graph/shape_context.h"

namespace tenon {

// What an op does besides computing its outputs from its inputs.
enum class Effect : uint8_t {
  kPure,             // Nothing. Only pure ops are folded, merged, reordered or reused.
  kReadsState,       // Reads a resource or a file; it is dropped if its outputs are unused.
  kWritesVariables,  // May change any variable whose handle or reference it is given.
  kOther,            // Random numbers, other resources, output, checks: always runs, in order.
};

enum OpFlags : uint8_t {
  // Output 0 is input 0's elements under the shape that the shape function gives. No kernel.
  kViewOfInput = 1 << 0,
  // The kernel needs only its inputs' shapes, so it runs again only when they change.
  kReadsShapesOnly = 1 << 1,
  // The kernel sees float16 and bfloat16 inputs and outputs as float32; the engine converts them.
  kHalvesAsFloat = 1 << 2,
  // Likewise 8- and 16-bit integers as int32. Results wrap around when narrowed.
  kSmallIntsAsInt32 = 1 << 3,
  // Gives the same outputs for the session's whole life, as the handle of a named resource does.
  kSessionConstant = 1 << 4,
  // The engine itself runs this op: it feeds, calls or routes values. No kernel.
  kEngineOp = 1 << 5,
};

struct OpSpec {
  // "ConcatV2(values: N*T, axis: Tidx) -> (output: T)". An argument's type is a dtype, a type or
  // list(type) attribute, or either of the first two after a count attribute and `*`. `Ref(T)` is
  // a reference: at run time, a resource scalar that holds the variable or table. Names that start
  // with `_` are internal: only passes create them.
  const char* signature;
  // "N: int >= 2; T: type; Tidx: {int32, int64} = int32; padding: {SAME, VALID}; s: string = 'x';
  // strides: list(int) >= 4 = [1, 1, 1, 1]; shape: shape = ?; Tout: list({float32, int64})".
  // Kinds: int, float, bool, string, type, shape, tensor, func, a set of dtypes or of strings, and
  // list(...) of those. `numbertype`, `realnumbertype` and `quantizedtype` name sets of dtypes.
  const char* attrs = "";
  // Validates inputs and attributes, and gives the outputs' shapes. It serves static inference,
  // where anything may be unknown, and runs before every bind, where all is known.
  void (*shape)(ShapeContext&) = nullptr;
  // Binds: does all that depends only on attributes, shapes and `value_inputs`, and returns the
  // rest as a kernel. A pure op whose outputs are all known to be empty is neither bound nor run.
  Kernel (*cpu)(const BindContext&) = nullptr;
  Effect effect = Effect::kPure;
  // The arguments whose values `shape` and `cpu` may read: "axis, shape". They should be small,
  // since the op is bound again whenever one changes.
  const char* value_inputs = "";
  // The arguments that the kernel keeps or forwards (see Step::Take). A hint that saves a copy.
  const char* kept_inputs = "";
  uint8_t flags = 0;
};

// Each core/ops/<area>/<name>_ops.cc defines `OpList <Name>Ops()`, which the build collects.
// Their gradient rules lie beside them, in <name>_gradients.cc.
using OpList = std::span<const OpSpec>;

}  // namespace tenon
