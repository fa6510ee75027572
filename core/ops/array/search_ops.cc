// Ops that find positions: of true elements, of the largest ones, or in a sorted list.
#include <bit>
#include <cmath>
#include <utility>

#include "core/ops/array/indexing.h"
#include "core/ops/array/rows.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

constexpr TypeSet kWideReals = kFloats | kWideInts;

void WhereShape(ShapeContext& c) {
  if (c.at_run_time()) c.InputWithMinRank(0, 1);
  c.SetOutput(0, {kUnknownDim, c.Input(0).has_rank() ? c.Input(0).rank() : kUnknownDim});
}

// Writes the flat positions of the elements that are not zero, without branching on them.
int64_t FindNonZero(const Tensor& input, int64_t* positions) {
  return Dispatch < kNumeric | Types(DType::kBool) > (input.dtype(), [&]<typename T>() {
                                 using Element =
                                     std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
                                 int64_t found = 0;
                                 int64_t position = 0;
                                 for (const Element element : input.values<Element>()) {
                                   positions[found] = position++;
                                   found += element != Element{} ? 1 : 0;
                                 }
                                 return found;
                               });
}

void RunWhere(Step& s) {
  const Tensor& input = s.input(0);
  auto* positions = s.Scratch<int64_t>(input.size());
  const int64_t found = FindNonZero(input, positions);
  const int rank = input.rank();
  auto* out = s.Allocate(0, {found, rank}).data<int64_t>();
  const Shape& shape = input.shape();
  // Each position is reached from the one before, so only a carry needs a division.
  Shape place = Shape::Filled(rank, 0);
  Dim* const outer = place.begin();
  const int64_t row_length = shape[rank - 1];
  int64_t row_start = 0;
  for (const int64_t position : std::span(positions, found)) {
    if (position - row_start >= row_length) {
      outer[rank - 1] = position - row_start;
      for (int axis = rank - 1; axis > 0 && outer[axis] >= shape[axis]; --axis) {
        outer[axis - 1] += outer[axis] / shape[axis];
        outer[axis] %= shape[axis];
      }
      row_start = position - outer[rank - 1];
    }
    for (int axis = 0; axis < rank - 1; ++axis) *out++ = outer[axis];
    *out++ = position - row_start;
  }
}

// Orders by falling value, and then by rising position.
struct Candidate {
  uint64_t key;
  int64_t position;

  friend bool operator<(const Candidate& a, const Candidate& b) {
    return a.key != b.key ? a.key > b.key : a.position < b.position;
  }
};

// An integer that sorts as the value does, with NaN above everything.
template <typename T>
uint64_t SortKey(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

// Fills `pool` with candidates that include the row's `k` best, and returns how many. Whenever it
// is full the best are kept, and the worst of those becomes the bar that most elements fail.
template <typename T>
int64_t CollectCandidates(const std::byte* row, int64_t length, int64_t k,
                          std::span<Candidate> pool) {
  const auto* values = reinterpret_cast<const T*>(row);
  int64_t size = 0;
  for (; size < std::ssize(pool); ++size) pool[size] = {SortKey(values[size]), size};
  for (int64_t i = size; i < length;) {
    std::nth_element(pool.data(), pool.data() + k - 1, pool.data() + size);
    const T bar = values[pool[k - 1].position];
    for (size = k; i < length; ++i) {
      if (values[i] <= bar) [[likely]] {
        continue;
      }
      if (size == std::ssize(pool)) break;
      pool[size++] = {SortKey(values[i]), i};
    }
  }
  return size;
}

void TopKShape(ShapeContext& c) {
  const Dim k = c.num_inputs() > 1 ? RequestedLength(c, 1) : c.attrs().Int("k");
  Shape shape = c.InputWithMinRank(0, 1);
  if (!shape.has_rank()) return;
  Dim& length = shape[shape.rank() - 1];
  Require(length == kUnknownDim || k <= length, "cannot take the top ", k, " of ", length,
          " elements");
  length = k;
  c.SetOutput(0, shape);
  c.SetOutput(1, shape);
}

Kernel TopKCpu(const BindContext& c) {
  const DType dtype = c.dtype(0);
  const auto collect =
      Dispatch<kWideReals>(dtype, []<typename T>() { return &CollectCandidates<T>; });
  return [collect, dtype, length = c.shape(0).dim(-1), k = c.output_shape(0).dim(-1)](Step& s) {
    const int64_t rows = s.input(0).size() / length;
    const int64_t pool_size = std::min(length, (2 * k) + 8);
    const int64_t batch = std::max<int64_t>(1, 4096 / length);
    auto* best = s.Scratch<int64_t>((rows * k) + (2 * pool_size * ThreadLimit()));
    const auto width = static_cast<int64_t>(SizeOf(dtype));
    ParallelTasks(((rows - 1) / batch) + 1, [&](int64_t task, int worker) {
      Candidate* pool = reinterpret_cast<Candidate*>(best + (rows * k)) + (worker * pool_size);
      for (int64_t row = task * batch; row < std::min(rows, (task + 1) * batch); ++row) {
        const std::byte* values = s.in(0) + (row * length * width);
        std::nth_element(pool, pool + k - 1,
                         pool + collect(values, length, k, std::span(pool, pool_size)));
        std::sort(pool, pool + k - 1);
        const std::span positions(best + (row * k), k);
        for (int64_t i = 0; i < k; ++i) positions[i] = pool[i].position;
        GatherRows(dtype, s.out(0) + (row * k * width), values, positions, 1);
      }
    });
    StoreIndices(best, s.output(1));
  };
}

void InTopKShape(ShapeContext& c) {
  if (c.num_inputs() > 2 && c.at_run_time()) c.InputWithRank(2, 0);
  c.SetOutput(0, {ShapeContext::Merge(c.InputWithRank(0, 2)[0], c.InputWithRank(1, 1)[0],
                                      "the numbers of predictions and targets")});
}

Kernel InTopKCpu(const BindContext& c) {
  return [fixed_k = c.num_inputs() > 2 ? 0 : c.attrs().Int("k")](Step& s) {
    const int64_t k = s.num_inputs() > 2 ? IntAt(s.input(2), 0) : fixed_k;
    const int64_t classes = s.input(0).dim(1);
    const Indices targets(s.input(1));
    ParallelFor(targets.size(), static_cast<double>(classes), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const std::span scores(s.in<float>(0) + (i * classes), classes);
        const int64_t target = targets[i];
        s.out<bool>(0)[i] =
            target >= 0 && target < classes &&
            std::ranges::all_of(
                scores, [](float score) { return std::isfinite(score); }) &&
            std::ranges::count_if(scores, [&](float score) { return score > scores[target]; }) < k;
      }
    });
  };
}

// How many leading elements of a sorted list satisfy `is_before`. It does not branch on them.
template <typename T, typename F>
int64_t CountBefore(const T* sorted, int64_t length, const F& is_before) {
  if (length == 0) return 0;
  const T* base = sorted;
  while (length > 1) {
    const int64_t half = length / 2;
    base += is_before(base[half]) ? half : 0;
    length -= half;
  }
  return (base - sorted) + (is_before(*base) ? 1 : 0);
}

template <bool kUpper, typename Bound, typename T>
int64_t InsertionPoint(const Bound* sorted, int64_t length, T value) {
  return CountBefore(sorted, length, [value](Bound bound) {
    using Common = std::common_type_t<Bound, T>;
    return kUpper ? !(static_cast<Common>(value) < bound) : bound < static_cast<Common>(value);
  });
}

void BoundShape(ShapeContext& c) {
  const Shape sorted = c.InputWithRank(0, 2);
  const Shape values = c.InputWithRank(1, 2);
  if (c.at_run_time()) {
    ShapeContext::Merge(sorted[0], values[0], "the numbers of rows of sorted_inputs and values");
  }
  c.SetOutput(0, c.Input(1));
}

template <bool kUpper, typename T>
void SearchRow(const Step& s, int64_t row, int64_t begin, int64_t end, int64_t* places) {
  const int64_t length = s.input(0).shape()[1];
  const T* sorted = s.in<T>(0) + (row * length);
  const T* values = s.in<T>(1);
  for (int64_t i = begin; i < end; ++i)
    places[i] = InsertionPoint<kUpper>(sorted, length, values[i]);
}

template <bool kUpper>
Kernel BoundCpu(const BindContext& c) {
  const auto search =
      Dispatch<kWideReals>(c.dtype(0), []<typename T>() { return &SearchRow<kUpper, T>; });
  return [search, columns = c.shape(1)[1]](Step& s) {
    auto* places = s.Scratch<int64_t>(s.input(1).size());
    ParallelFor(s.input(1).size(), 10, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / columns; row * columns < end; ++row) {
        search(s, row, std::max(begin, row * columns), std::min(end, (row + 1) * columns), places);
      }
    });
    StoreIndices(places, s.output(0));
  };
}

Kernel BucketizeCpu(const BindContext& c) {
  const std::span<const float> bounds = c.attrs().Floats("boundaries");
  Require(std::ranges::is_sorted(bounds), "boundaries must be sorted");
  return Dispatch < kFloats |
         kIndices > (c.dtype(0), [&]<typename T>() -> Kernel {
           return [bounds](Step& s) {
             const T* values = s.in<T>(0);
             auto* buckets = s.out<int32_t>(0);
             ParallelFor(s.input(0).size(), 5, [&](int64_t begin, int64_t end) {
               for (int64_t i = begin; i < end; ++i) {
                 buckets[i] = static_cast<int32_t>(
                     InsertionPoint<true>(bounds.data(), std::ssize(bounds), values[i]));
               }
             });
           };
         });
}

void UnravelIndexShape(ShapeContext& c) {
  const Dim rank = c.InputWithRank(1, 1)[0];
  const Shape& indices = c.Input(0);
  if (!indices.has_rank()) return;
  if (c.at_run_time()) {
    Require(c.InputWithMaxRank(0, 1).num_elements() > 0, "indices must not be empty");
  }
  c.SetOutput(0, indices.is_scalar() ? Shape{rank} : Shape{rank, indices.num_elements()});
}

void RunUnravelIndex(Step& s) {
  const std::vector<int64_t> dims = s.input(1).ToInts();
  int64_t size = 1;
  for (const int64_t dim : dims) {
    Require(dim > 0, "dims must be positive, but is ", dims);
    size = CheckedMultiply(size, dim);
  }
  const std::vector<int64_t> indices = s.input(0).ToInts();
  auto* coordinates = s.Scratch<int64_t>(s.output(0).size());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    Require(indices[i] < size, "index ", indices[i], " is out of bounds for dims ", dims);
    int64_t rest = indices[i];
    for (int64_t axis = std::ssize(dims) - 1; axis >= 0; --axis) {
      coordinates[(axis * indices.size()) + i] = rest % dims[axis];
      rest /= dims[axis];
    }
  }
  StoreIndices(coordinates, s.output(0));
}

constexpr uint8_t kWidened = kHalvesAsFloat | kSmallIntsAsInt32;
constexpr const char* kBoundAttrs = "T: type; out_type: {int32, int64} = int32";

constexpr OpSpec kOps[] = {
    {.signature = "Where(input: T) -> (index: int64)",
     .attrs = "T: {float32, float64, int32, uint8, int16, int8, complex64, int64, qint8, quint8, "
              "qint32, bfloat16, qint16, quint16, uint16, complex128, float16, uint32, uint64, "
              "bool} = bool",
     .shape = WhereShape,
     .cpu = Always<RunWhere>},
    {.signature = "TopK(input: T) -> (values: T, indices: int32)",
     .attrs = "k: int >= 0; sorted: bool = true; T: realnumbertype",
     .shape = TopKShape,
     .cpu = TopKCpu,
     .flags = kWidened},
    {.signature = "TopKV2(input: T, k: Tk) -> (values: T, indices: index_type)",
     .attrs = "sorted: bool = true; T: realnumbertype; Tk: {int16, int32, int64} = int32; "
              "index_type: {int16, int32, int64} = int32",
     .shape = TopKShape,
     .cpu = TopKCpu,
     .value_inputs = "k",
     .flags = kWidened},
    {.signature = "InTopK(predictions: float32, targets: T) -> (precision: bool)",
     .attrs = "k: int; T: {int32, int64} = int32",
     .shape = InTopKShape,
     .cpu = InTopKCpu},
    {.signature = "InTopKV2(predictions: float32, targets: T, k: T) -> (precision: bool)",
     .attrs = "T: {int32, int64} = int32",
     .shape = InTopKShape,
     .cpu = InTopKCpu},
    {.signature = "LowerBound(sorted_inputs: T, values: T) -> (output: out_type)",
     .attrs = kBoundAttrs,
     .shape = BoundShape,
     .cpu = BoundCpu<false>,
     .flags = kWidened},
    {.signature = "UpperBound(sorted_inputs: T, values: T) -> (output: out_type)",
     .attrs = kBoundAttrs,
     .shape = BoundShape,
     .cpu = BoundCpu<true>,
     .flags = kWidened},
    {.signature = "Bucketize(input: T) -> (output: int32)",
     .attrs = "T: {int32, int64, float32, float64}; boundaries: list(float)",
     .shape = SameShapeAsInput,
     .cpu = BucketizeCpu},
    {.signature = "UnravelIndex(indices: Tidx, dims: Tidx) -> (output: Tidx)",
     .attrs = "Tidx: {int32, int64} = int32",
     .shape = UnravelIndexShape,
     .cpu = Always<RunUnravelIndex>},
};

}  // namespace

OpList SearchOps() { return kOps; }

}  // namespace tenon
