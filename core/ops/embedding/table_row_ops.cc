// Reading, writing and removing the rows of growing tables.
#include <cstring>

#include "core/embedding/held_table.h"
#include "core/graph/variable.h"
#include "core/ops/embedding/tables.h"

namespace tenon {
namespace {

using embedding::EmbeddingVariable;
using embedding::Keys;
using embedding::Table;

void GatherShape(ShapeContext& c) { c.SetOutput(0, Concat(c.Input(1), RowShapeOf(c, 0))); }
void ShapeOfKeys(ShapeContext& c) { c.SetOutput(0, c.Input(1)); }

Tensor& AllocateRows(Step& s, const EmbeddingVariable& table) {
  return s.Allocate(0, Concat(s.input(1).shape(), table.row_shape()));
}

// Keys without a row start from the defaults, which are input 2, and count as having occurred.
void InsertDefaults(const Step& s, EmbeddingVariable& table, const Keys& keys) {
  const Tensor& defaults = s.input(2);
  Require(defaults.size() == keys.size() * table.row_shape().num_elements(),
          "default_value must have a row of shape ", table.row_shape(), " for each of ",
          keys.size(), " keys, but has shape ", defaults.shape());
  std::vector<int64_t> given(keys.size(), 1);
  if (s.num_inputs() > 3) given = s.input(3).ToInts();
  Require(std::ssize(given) == keys.size(), "there are ", keys.size(), " keys, but ", given.size(),
          " counts");
  const embedding::UniqueKeys unique(keys);
  std::vector<int64_t> counts(unique.keys.size());
  std::vector<int64_t> first(unique.keys.size());
  for (int64_t i = keys.size() - 1; i >= 0; --i) {
    Require(given[i] >= 0 && given[i] <= INT32_MAX, "counts[", i, "] = ", given[i],
            " is not a count");
    counts[unique.position[i]] += given[i];
    first[unique.position[i]] = i;
  }
  const size_t bytes = table.row_bytes();
  table.table().Write(table.column(), {unique.keys, counts}, [&](int64_t i, const Table::Row& row) {
    if (row.is_new) std::memcpy(row.values, defaults.data() + first[i] * bytes, bytes);
  });
}

Kernel GatherCpu(const BindContext& c) {
  const bool inserts =
      c.attrs().Bool("is_use_default_value_tensor") && !c.attrs().Bool("is_inference");
  return [inserts, dtype = c.output_dtype(0)](Step& s) {
    EmbeddingVariable& table = TableAt(s, 0, dtype);
    const Keys keys = table.KeysOf(s.input(1));
    if (inserts) InsertDefaults(s, table, keys);
    table.table().Lookup(table.column(), keys, AllocateRows(s, table).data());
  };
}

EmbeddingVariable& HashTableAt(const Step& s, DType dtype = DType::kInvalid) {
  EmbeddingVariable& table = TableAt(s, 0, dtype);
  Require(table.table().options().is_hash_table, "'", table.name(),
          "' is not a hash table, so its rows have no ids");
  return table;
}

Kernel GatherByIdCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const EmbeddingVariable& table = HashTableAt(s, dtype);
    const Tensor& otherwise = s.input(2);
    Require(otherwise.rank() == 0 || otherwise.shape() == table.row_shape(),
            "default_value must be a scalar or one row, but has shape ", otherwise.shape());
    Tensor& rows = AllocateRows(s, table);
    FillRows(rows, otherwise);
    table.table().LookupIds(table.column(), s.input(1).values<int64_t>(), rows.data());
  };
}

void GenerateIds(Step& s) {
  const EmbeddingVariable& table = HashTableAt(s);
  const Keys keys = table.KeysOf(s.input(1));
  const Tensor& admitted = s.input(2);
  Require(admitted.rank() == 0 || admitted.shape() == s.input(1).shape(),
          "admitted must be a scalar or have the keys' shape, but has shape ", admitted.shape());
  if (admitted.rank() == 0 && !admitted.scalar<bool>()) {
    table.table().FindIds(keys, s.out<int64_t>(0));
  } else {
    table.table().InsertIds(keys, admitted.rank() == 0 ? nullptr : admitted.data<bool>(),
                            s.out<int64_t>(0));
  }
}

// The counters are a variable with a row for each bucket, so that any sharding can use them.
Kernel BloomAdmitCpu(const BindContext& c) {
  const int64_t threshold = c.attrs().Int("minimum_frequency");
  const int hashes = static_cast<int>(c.attrs().Int("num_hashes"));
  Require(c.attrs().Int("num_hashes") <= embedding::CountingFilter::kMaxHashes,
          "a Bloom filter has at most 64 hashes");
  return [threshold, hashes](Step& s) {
    const std::span<const int64_t> keys = s.input(1).values<int64_t>();
    const Tensor& frequencies = s.input(3);
    Require(s.input(2).shape() == s.input(1).shape() &&
                (frequencies.rank() == 0 || frequencies.shape() == s.input(1).shape()),
            "ids and frequencies must have the keys' shape ", s.input(1).shape());
    for (const int64_t count : frequencies.values<int64_t>()) {
      Require(count >= 0, "frequencies must not be negative, but one is ", count);
    }
    s.input(0).object<Variable>().Update([&](Tensor& counters) {
      Require(counters.rank() == 2 && counters.dim(0) == embedding::kBuckets &&
                  counters.dim(1) > 0 &&
                  counters.dtype() == embedding::CountingFilter::CounterType(threshold),
              "the filter's counters do not fit its threshold: they are ", counters);
      const int64_t width = counters.dim(1);
      for (size_t i = 0; i < keys.size(); ++i) {
        embedding::CountingFilter filter(counters, embedding::BucketOf(keys[i]) * width, width,
                                         hashes, threshold);
        const int64_t count = frequencies.data<int64_t>()[frequencies.rank() == 0 ? 0 : i];
        s.out<bool>(0)[i] = s.in<int64_t>(2)[i] >= 0 || filter.Add(keys[i], count) >= threshold;
      }
    });
  };
}

enum class Scatter : uint8_t { kUpdate, kAdd, kSub, kMul, kDiv };

template <typename T>
void Combine(Scatter how, T* row, const T* update, int64_t width, int64_t stride) {
  const auto each = [&](auto combine) {
    for (int64_t j = 0; j < width; ++j) row[j] = combine(row[j], update[j * stride]);
  };
  switch (how) {
    case Scatter::kUpdate:
      if (stride == 1) return static_cast<void>(std::memcpy(row, update, width * sizeof(T)));
      return each([](T, T b) { return b; });
    case Scatter::kAdd:
      return each(std::plus<T>());
    case Scatter::kSub:
      return each(std::minus<T>());
    case Scatter::kMul:
      return each(std::multiplies<T>());
    case Scatter::kDiv:
      // The lowest integer divided by -1 would trap.
      return each([](T a, T b) { return b == T(-1) ? -a : a / b; });
  }
}

template <Scatter kHow>
Kernel ScatterCpu(const BindContext& c) {
  return Dispatch < kFloats |
         kIndices > (c.dtype(2), [&]<typename T>() -> Kernel {
           return [](Step& s) {
             const EmbeddingVariable& table = TableAt(s, 0, kDTypeOf<T>);
             const Keys keys = table.KeysOf(s.input(1));
             const Tensor& updates = s.input(2);
             if (updates.rank() > 0) RequireRowPerKey(table, s.input(1), updates, "updates");
             if constexpr (kHow == Scatter::kDiv && std::is_integral_v<T>) {
               Require(std::ranges::count(updates.values<T>(), 0) == 0, "integer division by zero");
             }
             const int64_t width = table.row_shape().num_elements();
             const int64_t stride = updates.rank() > 0 ? 1 : 0;
             table.table().Write(table.column(), {keys}, [&](int64_t i, const Table::Row& row) {
               Combine(kHow, reinterpret_cast<T*>(row.values),
                       updates.data<T>() + i * width * stride, width, stride);
             });
           };
         });
}

void ExportShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, {kUnknownDim});
  if (c.num_outputs() > 2) c.SetOutput(1, Concat({kUnknownDim}, RowShapeOf(c, 0)));
}

Kernel ExportCpu(const BindContext& c) {
  return [key_dtype = c.output_dtype(0), dtype = c.output_dtype(1)](Step& s) {
    const EmbeddingVariable& table = TableAt(s, 0, dtype);
    table.KeysOf(Tensor(key_dtype, {0}));
    embedding::HeldTable held(table.table());
    const embedding::TableOptions& options = table.table().options();
    const int64_t count = table.table().size();
    Tensor& keys = s.Allocate(0, {count});
    std::byte* values = s.Allocate(1, Concat({count}, table.row_shape())).data();
    const auto versions = s.Allocate(2, {options.keeps_version() ? count : 0}).values<int64_t>();
    const auto counts = s.Allocate(3, {options.keeps_frequency() ? count : 0}).values<int64_t>();
    const size_t bytes = table.row_bytes();
    int64_t i = 0;
    held.ForEachRow(false, table.column(), [&](const Table::Stored& row) {
      StoreKey(row.key, keys, i);
      held.CopyRow(table.column(), row, values + i * bytes);
      if (!versions.empty()) versions[i] = row.version;
      if (!counts.empty()) counts[i] = row.frequency;
      ++i;
    });
  };
}

void Snapshot(Step& s) {
  const EmbeddingVariable& table = HashTableAt(s);
  embedding::HeldTable held(table.table());
  const int64_t count = table.table().size();
  auto* keys = s.Allocate(0, {count}).data<int64_t>();
  auto* ids = s.Allocate(1, {count}).data<int64_t>();
  held.ForEachRow(false, std::nullopt, [&](const Table::Stored& row) {
    *keys++ = row.key.number;
    *ids++ = row.id;
  });
}

Kernel InitialValuesCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const EmbeddingVariable& table = TableAt(s, 0, dtype);
    s.SetOutput(0, embedding::HeldTable(table.table()).initial(table.column()));
  };
}

Kernel TableShapeCpu(const BindContext& c) {
  return [dtype = c.output_dtype(0)](Step& s) {
    const EmbeddingVariable& table = TableAt(s, 0);
    const Shape shape = Concat({table.table().size()}, table.row_shape());
    s.SetOutput(0, Tensor::FromInts(dtype, {shape.rank()}, shape.dims()));
  };
}

template <bool kWantsVersions>
void Metadata(Step& s) {
  const EmbeddingVariable& table = TableAt(s, 0);
  auto* out = s.out<int64_t>(0);
  table.table().LookupMetadata(table.KeysOf(s.input(1)), kWantsVersions ? nullptr : out,
                               kWantsVersions ? out : nullptr);
}

void Remove(Step& s) {
  const EmbeddingVariable& table = TableAt(s, 0);
  *s.out<int64_t>(0) = table.table().Remove(table.KeysOf(s.input(1)));
}

Kernel EvictCpu(const BindContext& c) {
  const embedding::Eviction given{c.attrs().Int("steps_to_live"),
                                  c.attrs().Float("l2_weight_threshold")};
  return [given](Step& s) {
    Table& table = TableAt(s, 0).table();
    const bool is_given = given.steps_to_live > 0 || given.l2_threshold > 0;
    const embedding::Eviction eviction = is_given ? given : table.options().eviction;
    const int64_t step = s.input(1).scalar<int64_t>();
    *s.out<int64_t>(0) = table.Evict(eviction, step < 0 ? std::nullopt : std::optional(step));
  };
}

template <void (*kRun)(Step&)>
Kernel Plain(const BindContext& /*c*/) {
  return kRun;
}

constexpr OpSpec TableOp(const char* signature, const char* attrs, void (*shape)(ShapeContext&),
                         Kernel (*cpu)(const BindContext&), Effect effect = Effect::kReadsState) {
  return {.signature = signature, .attrs = attrs, .shape = shape, .cpu = cpu, .effect = effect};
}

#define TENON_GATHER_ATTRS                                                                     \
  "dtype: type; " TENON_KEY_ATTR                                                               \
  "; is_use_default_value_tensor: bool = false; validate_indices: bool = true; is_inference: " \
  "bool = false"
#define TENON_SCATTER(name)                                                                       \
  TableOp("KvResourceScatter" #name "(resource: resource, indices: Tkeys, updates: dtype) -> ()", \
          "dtype: type; " TENON_KEY_ATTR, UnknownOutputs, ScatterCpu<Scatter::k##name>,           \
          Effect::kOther)

constexpr OpSpec kOps[] = {
    TableOp(
        "KvResourceGather(resource: resource, indices: Tkeys, default_value: dtype) -> (output: "
        "dtype)",
        TENON_GATHER_ATTRS, GatherShape, GatherCpu),
    TableOp("KvResourceGatherV1(resource: resource, indices: Tkeys, default_value: dtype, counts: "
            "counts_type) -> (output: dtype)",
            TENON_GATHER_ATTRS "; counts_type: {int32, int64} = int32", GatherShape, GatherCpu),
    TableOp("KvResourceExport(resource_handle: resource) -> (keys: Tkeys, values: Tvalues, "
            "versions: int64, freqs: int64)",
            TENON_KEY_ATTR "; Tvalues: type", ExportShape, ExportCpu),
    TableOp(
        "KvVariableShape(input: resource) -> (output: out_type)",
        "out_type: {int32, int64} = int32; " TENON_KEY_ATTR " = int64; dtype: type = float32",
        [](ShapeContext& c) {
          const Shape row = RowShapeOf(c, 0);
          c.SetOutput(0, {row.has_rank() ? row.rank() + 1 : kUnknownDim});
        },
        TableShapeCpu),
    TableOp("EVGetFrequency(resource_handle: resource, ids: Tkeys) -> (output: int64)",
            TENON_KEY_ATTR "; Tvalues: type = float32", ShapeOfKeys, Plain<Metadata<false>>),
    TableOp("EVGetVersion(resource_handle: resource, ids: Tkeys) -> (output: int64)",
            TENON_KEY_ATTR "; Tvalues: type = float32", ShapeOfKeys, Plain<Metadata<true>>),

    // DeepRec has none of the rest.
    TableOp("KvResourceInitialValues(resource: resource) -> (values: dtype)", "dtype: type",
            UnknownOutputs, InitialValuesCpu),
    TENON_SCATTER(Update),
    TENON_SCATTER(Add),
    TENON_SCATTER(Sub),
    TENON_SCATTER(Mul),
    TENON_SCATTER(Div),
    TableOp("KvResourceRemove(resource: resource, indices: Tkeys) -> (removed: int64)",
            TENON_KEY_ATTR, ScalarOutputs, Plain<Remove>, Effect::kOther),
    TableOp("KvResourceEvict(resource: resource, global_step: int64) -> (removed: int64)",
            "steps_to_live: int = 0; l2_weight_threshold: float = -1.0", ScalarOutputs, EvictCpu,
            Effect::kOther),
    TableOp(
        "KvResourceGenerateIds(resource: resource, keys: int64, admitted: bool) -> (ids: int64)",
        "", ShapeOfKeys, Plain<GenerateIds>, Effect::kOther),
    TableOp(
        "KvResourceGatherById(resource: resource, ids: int64, default_value: dtype) -> (output: "
        "dtype)",
        "dtype: type", GatherShape, GatherByIdCpu),
    TableOp("KvResourceSnapshot(resource: resource) -> (keys: int64, ids: int64)", "", ExportShape,
            Plain<Snapshot>),
    TableOp("BloomFilterAdmit(counters: resource, keys: int64, ids: int64, frequencies: int64) -> "
            "(admitted: bool)",
            "minimum_frequency: int >= 1; num_hashes: int >= 1", ShapeOfKeys, BloomAdmitCpu,
            Effect::kWritesVariables),
};

}  // namespace

OpList TableRowOps() { return kOps; }

}  // namespace tenon
