// Creating growing tables, and restoring them. Names and attributes are DeepRec's, but for those
// that TENON_OWN_ATTRS lists.
#include "core/embedding/checkpoint.h"
#include "core/graph/confinement.h"
#include "core/ops/embedding/tables.h"
#include "core/ops/state/handles.h"

namespace tenon {
namespace {

using embedding::EmbeddingVariable;

void HandleShape(ShapeContext& c) {
  SetHandleOutput(c, c.attrs().Type("dtype"), Concat({0}, c.attrs().GetShape("shape")));
}

Kernel HandleCpu(const BindContext& c) {
  return [&resources = c.resources(), &attrs = c.attrs(), node = c.node_name()](Step& s) {
    const auto make = [&](const std::string& name) {
      const std::string& shown = attrs.String("debug_name");
      return ObjectRef(std::make_shared<EmbeddingVariable>(shown.empty() ? name : shown,
                                                           attrs.Type("Tkeys"), attrs.Type("dtype"),
                                                           attrs.GetShape("shape")));
    };
    s.SetOutput(0, Tensor::Holding(DType::kResource,
                                   resources.Shared(EmbeddingVariable::kKind, attrs, node, make)));
  };
}

// DeepRec's StorageType.
bool UsesDisk(int64_t storage_type) {
  constexpr int64_t kDefault = 0, kDram = 1;
  constexpr int64_t kSsdHash = 4, kLevelDb = 5, kDramSsdHash = 12, kDramLevelDb = 14;
  switch (storage_type) {
    case kDefault:
    case kDram:
      return false;
    case kSsdHash:
    case kLevelDb:
    case kDramSsdHash:
    case kDramLevelDb:
      return true;
    default:
      Fail(Code::kUnimplemented, "storage_type ", storage_type,
           " is not supported: rows are kept in DRAM, or in DRAM over a disk");
  }
}

embedding::CacheStrategy StrategyOf(const Attrs& attrs) {
  const int64_t strategy = attrs.Int("cache_strategy");
  Require(strategy == 0 || strategy == 1, "cache_strategy must be 0 (LRU) or 1 (LFU), not ",
          strategy);
  return static_cast<embedding::CacheStrategy>(strategy);
}

embedding::Share PartitionOf(const Attrs& attrs) {
  const embedding::Share share{attrs.Int("partition_id"), attrs.Int("partition_num")};
  Require(share.partition >= 0 && share.partition < share.partitions, "partition_id ",
          share.partition, " is not in [0, ", share.partitions, ")");
  return share;
}

embedding::TableOptions OptionsOf(const Attrs& attrs) {
  embedding::TableOptions options{
      .share = PartitionOf(attrs),
      .admit_frequency = attrs.Int("filter_freq"),
      .refused_value = attrs.Float("default_value_no_permission"),
      .bloom_keys = attrs.Int("max_element_size"),
      .bloom_probability = attrs.Float("false_positive_probability"),
      .eviction = {attrs.Int("steps_to_live"), attrs.Float("l2_weight_threshold")},
      .record_frequency = attrs.Bool("record_freq"),
      .record_version = attrs.Bool("record_version"),
      .max_rows = attrs.Int("max_rows"),
      .max_bytes = attrs.Int("max_bytes"),
      .cache_strategy = StrategyOf(attrs)};
  if (UsesDisk(attrs.Int("storage_type"))) {
    options.disk_directory = attrs.String("storage_path");
    Require(options.is_tiered(), "a storage_type on disk needs a storage_path");
    RequireFileAccess(attrs, options.disk_directory, Access::kWrite);
    const std::span<const int64_t> sizes = attrs.Ints("storage_size");
    options.memory_bytes = sizes.empty() ? int64_t{1} << 30 : sizes[0];
  }
  if (const std::span<const int64_t> buckets = attrs.Ints("hash_buckets"); !buckets.empty()) {
    Require(buckets.size() == 2 && buckets[0] >= 0 && buckets[0] <= buckets[1] &&
                buckets[1] <= embedding::kBuckets,
            "hash_buckets must be a range within [0, 65536], but is ", buckets);
    options.is_hash_table = true;
    options.share.first_bucket = buckets[0];
    options.share.end_bucket = buckets[1];
    options.children.assign(attrs.Strings("children").begin(), attrs.Strings("children").end());
  }
  return options;
}

// The three inputs from `first` on are the table, its primary and the initial value.
EmbeddingVariable& Initialize(const Step& s, int first, const Attrs& attrs) {
  EmbeddingVariable& table = TableAt(s, first, attrs.Type("dtype"));
  const EmbeddingVariable& primary = TableAt(s, first + 1);
  if (&table == &primary) {
    table.Initialize(OptionsOf(attrs), s.input(first + 2));
  } else {
    table.InitializeAsSlot(primary, s.input(first + 2));
  }
  return table;
}

void Import(EmbeddingVariable& table, const Tensor& prefix, const Tensor& name,
            const Attrs& attrs) {
  embedding::Share share = table.table().options().share;
  if (const embedding::Share given = PartitionOf(attrs); given.partitions > 1) share = given;
  const auto flag = [&](const char* attr) { return attrs.Has(attr) && attrs.Bool(attr); };
  RequireCheckpointAccess(attrs, prefix.scalar<TString>(), Access::kRead);
  CheckpointReader reader{std::string(prefix.scalar<TString>().view())};
  const embedding::Parts parts{{{table, name.scalar<TString>(), share}}};
  PrepareTables(parts, {flag("allow_missing"), flag("reset_version")}, reader)();
}

Kernel ImportV2Cpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    Import(Initialize(s, 1, attrs), s.input(0), s.input(4), attrs);
  };
}

Kernel ImportV3Cpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    Import(TableAt(s, 1, attrs.Type("dtype")), s.input(0), s.input(2), attrs);
  };
}

// The oldest form gets the rows as tensors.
Kernel ImportTensorsCpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    EmbeddingVariable& table = TableAt(s, 0, attrs.Type("dtype"));
    const embedding::Keys keys = table.KeysOf(s.input(3));
    RequireRowPerKey(table, s.input(3), s.input(4), "values");
    const std::span<const int64_t> versions = s.input(5).values<int64_t>();
    Require(versions.empty() || std::ssize(versions) == keys.size(), "there are ", keys.size(),
            " keys, but ", versions.size(), " versions");
    table.Initialize({.eviction = {attrs.Int("steps_to_live")}}, s.input(1));
    const size_t bytes = table.row_bytes();
    table.table().Write(table.column(), {keys}, [&](int64_t i, const embedding::Table::Row& row) {
      std::copy_n(s.in(4) + i * bytes, bytes, row.values);
      if (row.version != nullptr && !versions.empty()) *row.version = versions[i];
    });
  };
}

constexpr OpSpec Changer(const char* signature, const char* attrs,
                         Kernel (*cpu)(const BindContext&)) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = UnknownOutputs,
          .cpu = cpu,
          .effect = Effect::kOther};
}

Kernel InitializeCpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) { Initialize(s, 0, attrs); };
}

#define TENON_PARTITION_ATTRS "partition_id: int = 0; partition_num: int = 1"
#define TENON_OWN_ATTRS                                                                            \
  "max_rows: int = 0; max_bytes: int = 0; cache_strategy: int = 1; hash_buckets: list(int) = []; " \
  "children: list(string) = []"
#define TENON_CONFIG_ATTRS                                                                        \
  TENON_KEY_ATTR                                                                                  \
  "; dtype: type; shape: shape; counter_type: type = uint64; slot_num: int = 0; slot_index: int " \
  "= 0; emb_index: int = 0; block_num: int = 1; steps_to_live: int = 0; ht_type: string = ''; "   \
  "ht_partition_num: int = 1000; filter_freq: int = 0; max_freq: int = 999999; "                  \
  "max_element_size: int = 0; false_positive_probability: float = -1.0; l2_weight_threshold: "    \
  "float = -1.0; layout: string = ''; storage_type: int = 0; storage_path: string = '.'; "        \
  "storage_size: list(int) = []; default_value_dim: int = 4096; default_value_no_permission: "    \
  "float = 0.0; record_freq: bool = false; record_version: bool = false; " TENON_PARTITION_ATTRS  \
  "; " TENON_OWN_ATTRS
#define TENON_INITIALIZE_ATTRS \
  TENON_CONFIG_ATTRS "; initial_num_buckets: int = 131072; max_load_factor: float = 0.8"

constexpr OpSpec kOps[] = {
    {.signature = "KvVarHandleOp() -> (resource: resource)",
     .attrs = "container: string = ''; shared_name: string = ''; debug_name: string = ''; dtype: "
              "type; shape: shape; " TENON_KEY_ATTR " = int64",
     .shape = HandleShape,
     .cpu = HandleCpu,
     .effect = Effect::kReadsState,
     .flags = kSessionConstant},
    Changer("InitializeKvVariableOp(resource_self: resource, resource_primary: resource, value: "
            "dtype, empty_key: Tkeys) -> ()",
            TENON_INITIALIZE_ATTRS, InitializeCpu),
    Changer("InitializeKvVariableV2Op(resource_self: resource, resource_primary: resource, value: "
            "dtype, empty_key: Tkeys) -> ()",
            TENON_INITIALIZE_ATTRS "; embedding_variable_type: int = 0", InitializeCpu),
    {.signature = "KvVarIsInitializedOp(resource: resource) -> (is_initialized: bool)",
     .attrs = TENON_KEY_ATTR " = int64; dtype: type = float32",
     .shape = ScalarOutputs,
     .cpu = [](const BindContext&) -> Kernel {
       return [](Step& s) { *s.out<bool>(0) = TableAt(s, 0).is_initialized(); };
     },
     .effect = Effect::kReadsState},
    Changer("KvResourceInitCacheStrategyOp(resource: resource) -> ()",
            "cache_strategy: int = 1; " TENON_KEY_ATTR " = int64; dtype: type = float32",
            [](const BindContext& c) -> Kernel {
              return [strategy = StrategyOf(c.attrs())](Step& s) {
                TableAt(s, 0).table().SetCacheStrategy(strategy);
              };
            }),
    Changer("KvResourceImport(resource_handle: resource, value: dtype, empty_key: Tkeys, keys: "
            "Tkeys, values: dtype, versions: int64) -> ()",
            TENON_KEY_ATTR "; dtype: type; shape: shape; steps_to_live: int = 0; ht_type: string = "
                           "''; ht_partition_num: int = 1000",
            ImportTensorsCpu),
    Changer("KvResourceImportV2(prefix: string, resource_self: resource, resource_primary: "
            "resource, value: dtype, tensor_names: string, empty_key: Tkeys) -> ()",
            TENON_CONFIG_ATTRS "; reset_version: bool = false; allow_missing: bool = false",
            ImportV2Cpu),
    Changer("KvResourceImportV3(prefix: string, resource_self: resource, tensor_names: string, "
            "empty_key: Tkeys) -> ()",
            TENON_KEY_ATTR "; dtype: type; shape: shape; " TENON_PARTITION_ATTRS
                           "; reset_version: bool = false; allow_missing: bool = false",
            ImportV3Cpu),
    Changer("KvResourceIncrImport(prefix: string, resource_handle: resource, tensor_names: string, "
            "empty_key: Tkeys, value: dtype) -> ()",
            TENON_KEY_ATTR "; dtype: type; " TENON_PARTITION_ATTRS, ImportV3Cpu),
};

}  // namespace

OpList TableSetupOps() { return kOps; }

}  // namespace tenon
