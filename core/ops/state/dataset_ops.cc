// Optionals, and the datasets and iterators that serving graphs wrap around their inputs.
#include <mutex>

#include "core/ops/state/handles.h"
#include "core/ops/state/variant_math.h"

namespace tenon {
namespace {

// The dtypes and shapes of an element's components.
struct Structure {
  explicit Structure(const Attrs& attrs)
      : dtypes(attrs.Types(attrs.Has("output_types") ? "output_types" : "Toutput_types")),
        shapes(attrs.Shapes("output_shapes")) {
    Require(dtypes.size() == shapes.size(), "got ", dtypes.size(), " output types, but ",
            shapes.size(), " output shapes");
  }

  void RequireMatch(std::span<const Tensor> components) const {
    Require(components.size() == dtypes.size(), "expected ", dtypes.size(), " components, but got ",
            components.size());
    for (size_t i = 0; i < dtypes.size(); ++i) {
      Require(
          components[i].dtype() == dtypes[i] && shapes[i].IsCompatibleWith(components[i].shape()),
          "component ", i, " must be ", dtypes[i], shapes[i], ", but is ", components[i]);
    }
  }

  std::span<const DType> dtypes;
  std::span<const Shape> shapes;
};

std::vector<Tensor> AllInputs(const Step& s) {
  std::vector<Tensor> inputs(s.num_inputs());
  for (int i = 0; i < s.num_inputs(); ++i) inputs[i] = s.input(i);
  return inputs;
}

void SetComponents(Step& s, const Structure& structure, std::span<const Tensor> components) {
  structure.RequireMatch(components);
  for (int i = 0; i < s.num_outputs(); ++i) s.SetOutput(i, components[i]);
}

void ComponentShapes(ShapeContext& c) {
  c.InputWithRank(0, 0);
  const Structure structure(c.attrs());
  if (c.at_run_time()) return;
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, structure.shapes[i]);
}

struct Optional final : Differentiable {
  static constexpr std::string_view kKind = "optional";

  explicit Optional(std::vector<Tensor> components) : components(std::move(components)) {}

  std::string_view kind() const override { return kKind; }

  ObjectRef Plus(const Differentiable& other) const override {
    const std::vector<Tensor>& right = static_cast<const Optional&>(other).components;
    Require(components.size() == right.size(), "cannot add optionals with ", components.size(),
            " and ", right.size(), " components");
    std::vector<Tensor> sums(components.size());
    std::ranges::transform(components, right, sums.begin(), AddTensors);
    return std::make_shared<Optional>(std::move(sums));
  }

  ObjectRef ZerosLike() const override {
    std::vector<Tensor> zeros(components.size());
    std::ranges::transform(components, zeros.begin(), ZerosLikeTensor);
    return std::make_shared<Optional>(std::move(zeros));
  }

  std::vector<Tensor> components;  // None if it has no value.
};

void NewOptionalShape(ShapeContext& c) {
  c.SetOutput(0, {});
  if (c.at_run_time()) return;
  std::vector<HandleType> held(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) held[i] = {c.dtype(i), c.Input(i)};
  c.SetOutputHandle(0, held);
}

Kernel NewOptionalCpu(const BindContext& /*c*/) {
  return [](Step& s) { *s.out<ObjectRef>(0) = std::make_shared<Optional>(AllInputs(s)); };
}

Kernel HasValueCpu(const BindContext& /*c*/) {
  return [](Step& s) { *s.out<bool>(0) = !s.input(0).object<Optional>().components.empty(); };
}

Kernel GetValueCpu(const BindContext& c) {
  return [structure = Structure(c.attrs())](Step& s) {
    const std::vector<Tensor>& components = s.input(0).object<Optional>().components;
    Require(!components.empty(), "the optional has no value");
    SetComponents(s, structure, components);
  };
}

// Element i is row i of each column.
struct Dataset final : Object {
  static constexpr std::string_view kKind = "dataset";

  std::string_view kind() const override { return kKind; }
  int64_t size() const { return columns[0].dim(0); }

  std::vector<Tensor> Element(int64_t index) const {
    std::vector<Tensor> components;
    for (const Tensor& column : columns) {
      const Shape row = column.shape().Sub(1);
      components.push_back(column.Slice(index * row.num_elements(), row));
    }
    return components;
  }

  std::vector<Tensor> columns;
};

class Iterator final : public Destructible {
 public:
  static constexpr std::string_view kKind = "iterator";

  std::string_view kind() const override { return kKind; }
  void Destroy() override { Start({}); }

  void Start(Dataset dataset) {
    const std::scoped_lock lock(mutex_);
    dataset_ = std::move(dataset);
    position_ = 0;
  }

  std::vector<Tensor> Next() {
    const std::scoped_lock lock(mutex_);
    if (dataset_.columns.empty()) {
      Fail(Code::kFailedPrecondition, "the iterator is not initialised; run its initializer first");
    }
    if (position_ == dataset_.size()) Fail(Code::kOutOfRange, "End of sequence");
    return dataset_.Element(position_++);
  }

 private:
  std::mutex mutex_;
  Dataset dataset_;
  int64_t position_ = 0;
};

template <bool kSliced>
Kernel DatasetCpu(const BindContext& c) {
  const Structure structure(c.attrs());
  for (int i = 0; i < c.num_inputs(); ++i) {
    const Shape& shape = c.shape(i);
    Require(!kSliced || (shape.rank() > 0 && shape[0] == c.shape(0)[0]),
            "all components must have the same number of rows, but ", c.InputName(i), " has shape ",
            shape);
    Require(structure.shapes[i].IsCompatibleWith(shape.Sub(kSliced ? 1 : 0)), c.InputName(i),
            " of shape ", shape, " does not give elements of shape ", structure.shapes[i]);
  }
  return [](Step& s) {
    auto dataset = std::make_shared<Dataset>();
    dataset->columns = AllInputs(s);
    if (!kSliced) {
      for (Tensor& column : dataset->columns) column = column.Reshaped(Concat({1}, column.shape()));
    }
    *s.out<ObjectRef>(0) = std::move(dataset);
  };
}

Kernel IteratorCpu(const BindContext& c) {
  return [&resources = c.resources(), &attrs = c.attrs(), node = c.node_name()](Step& s) {
    *s.out<ObjectRef>(0) = resources.Shared(Iterator::kKind, attrs, node, [](const std::string&) {
      return ObjectRef(std::make_shared<Iterator>());
    });
  };
}

Kernel AnonymousIteratorCpu(const BindContext& /*c*/) {
  return [](Step& s) { *s.out<ObjectRef>(0) = std::make_shared<Iterator>(); };
}

Kernel MakeIteratorCpu(const BindContext& /*c*/) {
  return [](Step& s) { s.input(1).object<Iterator>().Start(s.input(0).object<Dataset>()); };
}

Kernel GetNextCpu(const BindContext& c) {
  return [structure = Structure(c.attrs())](Step& s) {
    SetComponents(s, structure, s.input(0).object<Iterator>().Next());
  };
}

constexpr const char* kStructureAttrs =
    "output_types: list(type) >= 1; output_shapes: list(shape) >= 1";
constexpr const char* kIteratorAttrs =
    "shared_name: string; container: string; output_types: list(type) >= 1; "
    "output_shapes: list(shape) >= 1";

constexpr OpSpec kOps[] = {
    {.signature = "OptionalFromValue(components: Toutput_types) -> (optional: variant)",
     .attrs = "Toutput_types: list(type) >= 1",
     .shape = NewOptionalShape,
     .cpu = NewOptionalCpu,
     .kept_inputs = "components"},
    {.signature = "OptionalNone() -> (optional: variant)",
     .shape = ScalarOutputs,
     .cpu = NewOptionalCpu},
    {.signature = "OptionalHasValue(optional: variant) -> (has_value: bool)",
     .shape = ScalarOutputs,
     .cpu = HasValueCpu},
    {.signature = "OptionalGetValue(optional: variant) -> (components: output_types)",
     .attrs = kStructureAttrs,
     .shape = ComponentShapes,
     .cpu = GetValueCpu},
    {.signature = "TensorDataset(components: Toutput_types) -> (handle: variant)",
     .attrs =
         "Toutput_types: list(type) >= 1; output_shapes: list(shape) >= 1; metadata: string = ''",
     .shape = ScalarOutputs,
     .cpu = DatasetCpu<false>,
     .effect = Effect::kReadsState,
     .kept_inputs = "components"},
    {.signature = "TensorSliceDataset(components: Toutput_types) -> (handle: variant)",
     .attrs = "Toutput_types: list(type) >= 1; output_shapes: list(shape) >= 1; is_files: bool = "
              "false; metadata: string = ''; replicate_on_split: bool = false",
     .shape = ScalarOutputs,
     .cpu = DatasetCpu<true>,
     .effect = Effect::kReadsState,
     .kept_inputs = "components"},
    {.signature = "Iterator() -> (handle: resource)",
     .attrs = kIteratorAttrs,
     .shape = ScalarOutputs,
     .cpu = IteratorCpu,
     .effect = Effect::kReadsState,
     .flags = kSessionConstant},
    {.signature = "IteratorV2() -> (handle: resource)",
     .attrs = kIteratorAttrs,
     .shape = ScalarOutputs,
     .cpu = IteratorCpu,
     .effect = Effect::kReadsState,
     .flags = kSessionConstant},
    {.signature = "AnonymousIteratorV3() -> (handle: resource)",
     .attrs = kStructureAttrs,
     .shape = ScalarOutputs,
     .cpu = AnonymousIteratorCpu,
     .effect = Effect::kOther},
    {.signature = "MakeIterator(dataset: variant, iterator: resource) -> ()",
     .shape = ScalarOutputs,
     .cpu = MakeIteratorCpu,
     .effect = Effect::kOther},
    {.signature = "IteratorGetNext(iterator: resource) -> (components: output_types)",
     .attrs = kStructureAttrs,
     .shape = ComponentShapes,
     .cpu = GetNextCpu,
     .effect = Effect::kOther},
    {.signature = "IteratorGetNextSync(iterator: resource) -> (components: output_types)",
     .attrs = kStructureAttrs,
     .shape = ComponentShapes,
     .cpu = GetNextCpu,
     .effect = Effect::kOther},
};

}  // namespace

OpList DatasetOps() { return kOps; }

}  // namespace tenon
