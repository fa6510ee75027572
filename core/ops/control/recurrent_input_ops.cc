// The op behind core/passes/batch_projections.h.
#include <optional>

#include "core/cpu/gemm.h"
#include "core/ops/op.h"
#include "core/ops/state/tensor_list.h"

namespace tenon {
namespace {

// Enough rows for a matrix product to run at full speed; more would only crowd the cache.
constexpr int64_t kRowsPerProduct = 96;

void ProjectShape(ShapeContext& c) {
  if (!c.at_run_time()) c.SetOutput(0, {kUnknownDim, c.InputWithRank(3, 2)[1]});
}

// Multiplies the items that follow the one asked for too, and hands them out as they are asked for.
class Projector {
 public:
  explicit Projector(const BindContext& c) : depth_(c.shape(3)[0]), columns_(c.shape(3)[1]) {
    const Tensor* weights = c.constant(3);
    if (weights == nullptr || weights->size() == 0) return;
    packed_ = c.Derived<Memory>(*weights, "projection", [&] {
      const Gemm gemm({kRowsPerProduct, columns_, depth_}, true);
      Memory packed(gemm.packed_size() * sizeof(float));
      gemm.Pack(weights->data<float>(), packed.data<float>());
      return packed;
    });
  }

  void operator()(Step& s) {
    const TensorList& list = s.input(0).object<TensorList>();
    const int64_t index = s.input(1).scalar<int32_t>();
    if (&list != list_.get() || index < first_ || index >= end_) {
      if (!CanProject(list, index)) {
        const Tensor item = CallOp1("TensorListGetItem", {s.input(0), s.input(1), s.input(2)},
                                    {{"element_dtype", DType::kFloat}});
        return s.SetOutput(0, CallOp1("MatMul", {item, s.input(3)}));
      }
      Project(s, list, index);
    }
    const int64_t rows = list.items[index].dim(0);
    s.SetOutput(0, products_.Slice((index - first_) * rows * columns_, {rows, columns_}));
    if (index + 1 == end_) list_ = nullptr;
  }

 private:
  bool CanProject(const TensorList& list, int64_t index) const {
    if (packed_ == nullptr || list.dtype != DType::kFloat || index < 0 || index >= list.size()) {
      return false;
    }
    const Tensor& item = list.items[index];
    return item && item.rank() == 2 && item.dim(1) == depth_ && item.size() > 0;
  }

  void Project(Step& s, const TensorList& list, int64_t index) {
    const Tensor& item = list.items[index];
    // Working ahead pays only while the loop walks forwards.
    const int64_t wanted = index == 0 || index == end_ ? kRowsPerProduct / item.dim(0) : 1;
    int64_t count = 1;
    while (count < wanted && CanProject(list, index + count) &&
           list.items[index + count].shape() == item.shape()) {
      ++count;
    }
    list_ = nullptr;
    const Shape shape = {count * item.dim(0), columns_};
    if (!products_.is_exclusive() || products_.shape() != shape) {
      gemm_.emplace(GemmShape{shape[0], columns_, depth_}, true);
      products_ = Tensor(DType::kFloat, shape);
    }
    const auto gemm_scratch = static_cast<int64_t>(AlignUp(gemm_->scratch_size()));
    float* scratch = s.Scratch<float>(gemm_scratch + (count > 1 ? count * item.size() : 0));
    float* rows = scratch + gemm_scratch;
    for (int64_t i = 0; count > 1 && i < count; ++i) {
      std::copy_n(list.items[index + i].data<float>(), item.size(), rows + i * item.size());
    }
    gemm_->Run(count > 1 ? rows : item.data<float>(), packed_->data<float>(),
               {products_.data<float>()}, scratch);
    list_ = s.input(0).scalar<ObjectRef>();
    first_ = index;
    end_ = index + count;
  }

  int64_t depth_;
  int64_t columns_;
  std::shared_ptr<const Memory> packed_;
  std::optional<Gemm> gemm_;
  // Sharing the list keeps it from changing in place while products_ holds its items [first_,
  // end_).
  ObjectRef list_;
  int64_t first_ = 0;
  int64_t end_ = 0;
  Tensor products_;
};

constexpr OpSpec kOps[] = {
    {.signature = "_ProjectListItem(list: variant, index: int32, element_shape: int32, "
                  "weights: float32) -> (product: float32)",
     .shape = ProjectShape,
     .cpu = [](const BindContext& c) { return Kernel(Projector(c)); }},
};

}  // namespace

OpList RecurrentInputOps() { return kOps; }

}  // namespace tenon
