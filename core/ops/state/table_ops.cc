// Lookup tables, by handle and by the older string reference.
#include "core/graph/confinement.h"
#include "core/ops/state/lookup_table.h"
#include "core/ops/state/vocabulary.h"

namespace tenon {
namespace {

// Also serves references, which TensorFlow declares as a container and a name.
void StaticTableShape(ShapeContext& c) {
  if (!c.at_run_time()) c.SetOutput(0, c.output_dtype(0) == DType::kString ? Shape{2} : Shape{});
}

LookupTable::Layout LayoutOf(const Attrs& attrs, const Shape& key_shape) {
  return {attrs.Type("key_dtype"), attrs.Type("value_dtype"), key_shape,
          attrs.Has("value_shape") ? attrs.GetShape("value_shape") : Shape{}};
}

void MutableTableShape(ShapeContext& c) {
  StaticTableShape(c);
  const LookupTable::Layout layout =
      LayoutOf(c.attrs(), c.num_inputs() > 0 ? c.InputWithMaxRank(0, 1) : Shape{});
  if (c.at_run_time() || c.output_dtype(0) != DType::kResource) return;
  const HandleType held[] = {{layout.key_dtype, layout.key_shape},
                             {layout.value_dtype, layout.value_shape}};
  c.SetOutputHandle(0, held);
}

void FindShape(ShapeContext& c) {
  if (c.InputHandle(0).size() != 2) return;
  const Shape key = HeldShape(c, 0, c.dtype(1));
  const HandleType& value = c.InputHandle(0)[1];
  Require(value.dtype == c.dtype(2), "the table's values are ", value.dtype, ", not ", c.dtype(2));
  if (!key.has_rank() || !c.Input(1).has_rank()) return;
  const Shape keys = c.InputWithMinRank(1, key.rank());
  const int batch_rank = keys.rank() - key.rank();
  ShapeContext::Merge(keys.Sub(batch_rank), key, "the shapes of a key and of the table's keys");
  c.SetOutput(0, Concat(keys.Sub(0, batch_rank), value.shape));
}

void InitializeShape(ShapeContext& c) {
  ShapeContext::Merge(c.InputWithRank(1, 1), c.Input(2), "the shapes of the keys and the values");
}

void ExportByReferenceShape(ShapeContext& c) { c.SetOutput(0, {kUnknownDim}); }

void FromFileShape(ShapeContext& c) { c.InputWithRank(1, 0); }

template <typename Table>
ObjectRef MakeTable(const std::string& name, const Attrs& attrs, const Step& s) {
  const LookupTable::Layout layout =
      LayoutOf(attrs, s.num_inputs() > 0 ? s.input(0).shape() : Shape{});
  if (!Contains(kIndices | Types(DType::kString), layout.key_dtype)) {
    Fail(Code::kUnimplemented, "tables with ", layout.key_dtype, " keys are not supported");
  }
  Require(layout.value_shape.is_fully_known() && layout.value_shape.rank() <= 1,
          "value_shape must be a scalar's or a known vector's, but is ", layout.value_shape);
  if constexpr (std::is_same_v<Table, DenseTable>) {
    return std::make_shared<DenseTable>(
        name, layout,
        DenseTable::Buckets{s.input(0), s.input(1), attrs.Int("initial_num_buckets"),
                            attrs.Float("max_load_factor")});
  } else {
    return std::make_shared<Table>(name, layout);
  }
}

using TableMaker = ObjectRef (*)(const std::string& name, const Attrs& attrs, const Step& s);

Kernel NamedTable(const BindContext& c, TableMaker make) {
  return [&resources = c.resources(), &attrs = c.attrs(), node = c.node_name(), make](Step& s) {
    Tensor handle = Tensor::Holding(
        DType::kResource,
        resources.Shared(LookupTable::kKind, attrs, node,
                         [&](const std::string& name) { return make(name, attrs, s); }));
    handle.object<LookupTable>().RequireDTypes(attrs.Type("key_dtype"), attrs.Type("value_dtype"));
    s.SetOutput(0, std::move(handle));
  };
}

template <typename Table>
Kernel NamedTableCpu(const BindContext& c) {
  return NamedTable(c, MakeTable<Table>);
}

template <typename Table>
Kernel AnonymousTableCpu(const BindContext& c) {
  return [&attrs = c.attrs(), node = c.node_name()](Step& s) {
    s.SetOutput(0, Tensor::Holding(DType::kResource, MakeTable<Table>(node, attrs, s)));
  };
}

LookupTable& TableAt(const Step& s) { return s.input(0).object<LookupTable>(); }

StaticTable& StaticTableAt(const Step& s) {
  auto* table = dynamic_cast<StaticTable*>(&TableAt(s));
  Require(table != nullptr, "a mutable table cannot be initialised; insert into it instead");
  return *table;
}

Kernel InitializeCpu(const BindContext& /*c*/) {
  return [](Step& s) { StaticTableAt(s).Import(s.input(1), s.input(2)); };
}

Kernel FromFileCpu(const BindContext& c) {
  return [&attrs = c.attrs()](Step& s) {
    StaticTable& table = StaticTableAt(s);
    // ReadVocabulary has a better error for an empty name.
    if (!s.in<TString>(1)->empty()) RequireFileAccess(attrs, *s.in<TString>(1), Access::kRead);
    const auto [keys, values] =
        ReadVocabulary(std::string(s.in<TString>(1)->view()), attrs, table.layout().key_dtype,
                       table.layout().value_dtype);
    // Tables that share a vocabulary share a name, and each has an initializer.
    if (!table.is_initialized()) table.Import(keys, values);
  };
}

Kernel FindCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    const LookupTable& table = TableAt(s);
    table.Find(s.input(1), s.input(2), s.Allocate(0, table.ValuesShape(s.input(1))));
  };
}

Kernel InsertCpu(const BindContext& /*c*/) {
  return [](Step& s) { TableAt(s).Insert(s.input(1), s.input(2)); };
}

Kernel RemoveCpu(const BindContext& /*c*/) {
  return [](Step& s) { TableAt(s).Remove(s.input(1)); };
}

Kernel ImportCpu(const BindContext& /*c*/) {
  return [](Step& s) { TableAt(s).Import(s.input(1), s.input(2)); };
}

Kernel ExportCpu(const BindContext& c) {
  return [key_dtype = c.output_dtype(0), value_dtype = c.output_dtype(1)](Step& s) {
    TableAt(s).RequireDTypes(key_dtype, value_dtype);
    auto [keys, values] = TableAt(s).Export();
    s.SetOutput(0, std::move(keys));
    s.SetOutput(1, std::move(values));
  };
}

Kernel SizeCpu(const BindContext& /*c*/) {
  return [](Step& s) { *s.out<int64_t>(0) = TableAt(s).Size(); };
}

#define TENON_TABLE_ATTRS                                                                   \
  "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; " \
  "key_dtype: type; value_dtype: type"
constexpr const char* kTableAttrs = TENON_TABLE_ATTRS;
constexpr const char* kTensorTableAttrs = TENON_TABLE_ATTRS "; value_shape: shape = []";
constexpr const char* kDenseTableAttrs = TENON_TABLE_ATTRS
    "; value_shape: shape = []; initial_num_buckets: int = 131072; max_load_factor: float = 0.8";
#undef TENON_TABLE_ATTRS
constexpr const char* kAnonymousAttrs = "key_dtype: type; value_dtype: type";
constexpr const char* kInitializeAttrs = "Tkey: type; Tval: type";
constexpr const char* kFromFileAttrs =
    "key_index: int >= -2; value_index: int >= -2; vocab_size: int >= -1 = -1; "
    "delimiter: string = '\t'; offset: int = 0";
constexpr const char* kInOutAttrs = "Tin: type; Tout: type";
constexpr const char* kExportAttrs = "Tkeys: type; Tvalues: type";

template <typename Table>
constexpr OpSpec Creator(const char* signature, const char* attrs) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = std::is_same_v<Table, StaticTable> ? StaticTableShape : MutableTableShape,
          .cpu = NamedTableCpu<Table>,
          .effect = Effect::kReadsState,
          .flags = kSessionConstant};
}

constexpr OpSpec Writer(const char* signature, const char* attrs, Kernel (*cpu)(const BindContext&),
                        void (*shape)(ShapeContext&) = UnknownOutputs) {
  return {
      .signature = signature, .attrs = attrs, .shape = shape, .cpu = cpu, .effect = Effect::kOther};
}

constexpr OpSpec Reader(const char* signature, const char* attrs, Kernel (*cpu)(const BindContext&),
                        void (*shape)(ShapeContext&)) {
  return {.signature = signature,
          .attrs = attrs,
          .shape = shape,
          .cpu = cpu,
          .effect = Effect::kReadsState};
}

constexpr OpSpec kOps[] = {
    Creator<StaticTable>("HashTable() -> (table_handle: Ref(string))", kTableAttrs),
    Creator<StaticTable>("HashTableV2() -> (table_handle: resource)", kTableAttrs),
    Creator<LookupTable>("MutableHashTable() -> (table_handle: Ref(string))", kTableAttrs),
    Creator<LookupTable>("MutableHashTableV2() -> (table_handle: resource)", kTableAttrs),
    Creator<LookupTable>("MutableHashTableOfTensors() -> (table_handle: Ref(string))",
                         kTensorTableAttrs),
    Creator<LookupTable>("MutableHashTableOfTensorsV2() -> (table_handle: resource)",
                         kTensorTableAttrs),
    {.signature = "MutableDenseHashTableV2(empty_key: key_dtype, deleted_key: key_dtype) -> "
                  "(table_handle: resource)",
     .attrs = kDenseTableAttrs,
     .shape = MutableTableShape,
     .cpu = NamedTableCpu<DenseTable>,
     .effect = Effect::kReadsState},
    Writer("AnonymousHashTable() -> (table_handle: resource)", kAnonymousAttrs,
           AnonymousTableCpu<StaticTable>, StaticTableShape),
    Writer("AnonymousMutableHashTable() -> (table_handle: resource)", kAnonymousAttrs,
           AnonymousTableCpu<LookupTable>, MutableTableShape),
    Writer("InitializeTable(table_handle: Ref(string), keys: Tkey, values: Tval) -> ()",
           kInitializeAttrs, InitializeCpu, InitializeShape),
    Writer("InitializeTableV2(table_handle: resource, keys: Tkey, values: Tval) -> ()",
           kInitializeAttrs, InitializeCpu, InitializeShape),
    Writer("InitializeTableFromTextFile(table_handle: Ref(string), filename: string) -> ()",
           kFromFileAttrs, FromFileCpu, FromFileShape),
    Writer("InitializeTableFromTextFileV2(table_handle: resource, filename: string) -> ()",
           kFromFileAttrs, FromFileCpu, FromFileShape),
    Writer("LookupTableInsert(table_handle: Ref(string), keys: Tin, values: Tout) -> ()",
           kInOutAttrs, InsertCpu),
    Writer("LookupTableInsertV2(table_handle: resource, keys: Tin, values: Tout) -> ()",
           kInOutAttrs, InsertCpu),
    Writer("LookupTableImport(table_handle: Ref(string), keys: Tin, values: Tout) -> ()",
           kInOutAttrs, ImportCpu),
    Writer("LookupTableImportV2(table_handle: resource, keys: Tin, values: Tout) -> ()",
           kInOutAttrs, ImportCpu),
    Writer("LookupTableRemoveV2(table_handle: resource, keys: Tin) -> ()", "Tin: type", RemoveCpu),
    Reader("LookupTableFind(table_handle: Ref(string), keys: Tin, default_value: Tout) -> (values: "
           "Tout)",
           kInOutAttrs, FindCpu, UnknownOutputs),
    Reader("LookupTableFindV2(table_handle: resource, keys: Tin, default_value: Tout) -> (values: "
           "Tout)",
           kInOutAttrs, FindCpu, FindShape),
    Reader("LookupTableExport(table_handle: Ref(string)) -> (keys: Tkeys, values: Tvalues)",
           kExportAttrs, ExportCpu, ExportByReferenceShape),
    Reader("LookupTableExportV2(table_handle: resource) -> (keys: Tkeys, values: Tvalues)",
           kExportAttrs, ExportCpu, UnknownOutputs),
    Reader("LookupTableSize(table_handle: Ref(string)) -> (size: int64)", "", SizeCpu,
           ScalarOutputs),
    Reader("LookupTableSizeV2(table_handle: resource) -> (size: int64)", "", SizeCpu,
           ScalarOutputs),
};

}  // namespace

OpList TableOps() { return kOps; }

}  // namespace tenon
