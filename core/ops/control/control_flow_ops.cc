// Signatures and static shapes of calls, branches and loops. core/passes and core/exec run them.
#include "core/graph/inference.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

void SwitchShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  for (int i = 0; i < 2; ++i) {
    c.SetOutput(i, c.Input(0));
    c.SetOutputHandle(i, c.InputHandle(0));
  }
}

void MergeShape(ShapeContext& c) {
  Shape shape = c.Input(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = Relax(shape, c.Input(i));
  c.SetOutput(0, shape);
  c.SetOutput(1, {});
  std::vector<HandleType> handle;
  for (int i = 0; i < c.num_inputs(); ++i) handle = RelaxHandles(handle, c.InputHandle(i));
  c.SetOutputHandle(0, handle);
}

void EnterShape(ShapeContext& c) {
  if (c.attrs().Bool("is_constant")) c.SetOutput(0, c.Input(0));
  c.SetOutputHandle(0, c.InputHandle(0));
}

void LoopCondShape(ShapeContext& c) { c.SetOutput(0, c.InputWithRank(0, 0)); }

void DeclaredOutputShapes(ShapeContext& c) {
  const std::span<const Shape> shapes = c.attrs().Shapes("output_shapes");
  Require(shapes.empty() || shapes.size() == c.num_outputs(), "output_shapes has ", shapes.size(),
          " shapes for ", c.num_outputs(), " outputs");
  for (int i = 0; i < shapes.size(); ++i) c.SetOutput(i, shapes[i]);
}

void WhileShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, c.Input(i));
  DeclaredOutputShapes(c);
}

void SymbolicGradientShape(ShapeContext& c) {
  Require(c.num_outputs() <= c.num_inputs(), "it has more outputs than inputs");
  for (int i = 0; i < c.num_outputs(); ++i) {
    if (c.dtype(i) != DType::kResource) c.SetOutput(i, c.Input(i));
  }
}

constexpr OpSpec EngineOp(const char* signature, const char* attrs, void (*shape)(ShapeContext&),
                          Effect effect = Effect::kPure) {
  return {
      .signature = signature, .attrs = attrs, .shape = shape, .effect = effect, .flags = kEngineOp};
}

constexpr char kMergeAttrs[] = "T: type; N: int >= 1";
constexpr char kEnterAttrs[] =
    "T: type; frame_name: string; is_constant: bool = false; parallel_iterations: int = 10";
constexpr char kCallAttrs[] =
    "Tin: list(type) >= 0; Tout: list(type) >= 0; f: func; config: string = ''; "
    "config_proto: string = ''; executor_type: string = ''";
constexpr char kIfAttrs[] =
    "Tcond: type; Tin: list(type) >= 0; Tout: list(type) >= 0; then_branch: func; "
    "else_branch: func; output_shapes: list(shape) = []";
constexpr char kCaseAttrs[] =
    "Tin: list(type) >= 0; Tout: list(type) >= 0; branches: list(func) >= 1; "
    "output_shapes: list(shape) = []";
constexpr char kWhileAttrs[] =
    "T: list(type) >= 0; cond: func; body: func; output_shapes: list(shape) = []; "
    "parallel_iterations: int = 10";

constexpr OpSpec kOps[] = {
    EngineOp("Switch(data: T, pred: bool) -> (output_false: T, output_true: T)", "T: type",
             SwitchShape),
    EngineOp("RefSwitch(data: Ref(T), pred: bool) -> (output_false: Ref(T), output_true: Ref(T))",
             "T: type", SwitchShape),
    EngineOp("Merge(inputs: N*T) -> (output: T, value_index: int32)", kMergeAttrs, MergeShape),
    EngineOp("RefMerge(inputs: Ref(N*T)) -> (output: Ref(T), value_index: int32)", kMergeAttrs,
             MergeShape),
    EngineOp("Enter(data: T) -> (output: T)", kEnterAttrs, EnterShape),
    EngineOp("RefEnter(data: Ref(T)) -> (output: Ref(T))", kEnterAttrs, SameShapeAsInput),
    EngineOp("Exit(data: T) -> (output: T)", "T: type", SameShapeAsInput),
    EngineOp("RefExit(data: Ref(T)) -> (output: Ref(T))", "T: type", SameShapeAsInput),
    EngineOp("NextIteration(data: T) -> (output: T)", "T: type", SameShapeAsInput),
    EngineOp("RefNextIteration(data: Ref(T)) -> (output: Ref(T))", "T: type", SameShapeAsInput),
    EngineOp("LoopCond(input: bool) -> (output: bool)", "", LoopCondShape),
    EngineOp("ControlTrigger() -> ()", "", nullptr),
    EngineOp("PartitionedCall(args: Tin) -> (output: Tout)", kCallAttrs, UnknownOutputs),
    EngineOp("StatefulPartitionedCall(args: Tin) -> (output: Tout)", kCallAttrs, UnknownOutputs,
             Effect::kOther),
    EngineOp("SymbolicGradient(input: Tin) -> (output: Tout)",
             "Tin: list(type) >= 1; Tout: list(type) >= 1; f: func", SymbolicGradientShape),
    EngineOp("StatelessIf(cond: Tcond, input: Tin) -> (output: Tout)", kIfAttrs,
             DeclaredOutputShapes),
    EngineOp("If(cond: Tcond, input: Tin) -> (output: Tout)", kIfAttrs, DeclaredOutputShapes,
             Effect::kOther),
    EngineOp("StatelessCase(branch_index: int32, input: Tin) -> (output: Tout)", kCaseAttrs,
             DeclaredOutputShapes),
    EngineOp("Case(branch_index: int32, input: Tin) -> (output: Tout)", kCaseAttrs,
             DeclaredOutputShapes, Effect::kOther),
    EngineOp("StatelessWhile(input: T) -> (output: T)", kWhileAttrs, WhileShape),
    EngineOp("While(input: T) -> (output: T)", kWhileAttrs, WhileShape, Effect::kOther),
};

}  // namespace

OpList ControlFlowOps() { return kOps; }

}  // namespace tenon
