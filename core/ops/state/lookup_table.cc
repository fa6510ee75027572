#include "core/ops/state/lookup_table.h"

#include <array>
#include <bit>
#include <cstring>
#include <mutex>

#include "core/ops/text/hashes.h"

namespace tenon {
namespace {

// Most tables hold one small number per key, for which a call to memcpy would dominate.
void CopyRow(DType dtype, size_t bytes, std::byte* to, const std::byte* from) {
  if (bytes == sizeof(int64_t)) {
    std::memcpy(to, from, sizeof(int64_t));
  } else if (bytes == sizeof(int32_t)) {
    std::memcpy(to, from, sizeof(int32_t));
  } else {
    CopyElements(dtype, to, from, bytes / SizeOf(dtype));
  }
}

}  // namespace

LookupTable::LookupTable(std::string name, const Layout& layout)
    : name_(std::move(name)),
      layout_(layout),
      map_(layout.key_dtype, layout.key_shape.num_elements(), layout.value_dtype,
           layout.value_shape.num_elements()) {}

void LookupTable::RequireDTypes(DType key_dtype, DType value_dtype) const {
  Require(key_dtype == layout_.key_dtype && value_dtype == layout_.value_dtype, "table ", name_,
          " maps ", layout_.key_dtype, " to ", layout_.value_dtype, ", not ", key_dtype, " to ",
          value_dtype);
}

int64_t LookupTable::CountKeys(const Tensor& keys) const {
  RequireDTypes(keys.dtype(), layout_.value_dtype);
  const Shape& key = layout_.key_shape;
  if (key.is_scalar()) return keys.size();
  Require(keys.shape().Sub(-key.rank()) == key, "the keys' shape ", keys.shape(),
          " must end with the table's key shape ", key);
  return keys.size() / key.num_elements();
}

Shape LookupTable::ValuesShape(const Tensor& keys) const {
  CountKeys(keys);
  return Concat(keys.shape().Sub(0, keys.rank() - layout_.key_shape.rank()), layout_.value_shape);
}

int64_t LookupTable::CountEntries(const Tensor& keys, const Tensor& values) const {
  RequireDTypes(keys.dtype(), values.dtype());
  const Shape expected = ValuesShape(keys);
  Require(values.shape() == expected, "keys of shape ", keys.shape(), " need values of shape ",
          expected, ", but got ", values.shape());
  return CountKeys(keys);
}

int64_t LookupTable::Size() const {
  const std::shared_lock lock(mutex_);
  return map_.size();
}

void LookupTable::Find(const Tensor& keys, const Tensor& fallback, Tensor& values) const {
  RequireDTypes(keys.dtype(), fallback.dtype());
  const bool one_fallback = fallback.shape() == layout_.value_shape;
  Require(one_fallback || fallback.shape() == values.shape(), "default_value must have shape ",
          layout_.value_shape, " or ", values.shape(), ", but has shape ", fallback.shape());
  const std::shared_lock lock(mutex_);
  CheckFind(keys);
  const size_t row = map_.value_bytes();
  const size_t fallback_stride = one_fallback || !has_fallback_per_key() ? 0 : row;
  const double nanos_per_key = (keys.dtype() == DType::kString ? 20 : 5) + 0.1 * row;
  ParallelFor(CountKeys(keys), nanos_per_key, [&](int64_t begin, int64_t end) {
    std::array<int64_t, 32> batch;
    while (begin < end) {
      const std::span entries(batch.data(), std::min<size_t>(batch.size(), end - begin));
      map_.Find(keys.data() + begin * map_.key_bytes(), entries);
      for (const int64_t entry : entries) {
        const std::byte* other = fallback.data() + begin * fallback_stride;
        CopyRow(values.dtype(), row, values.data() + begin++ * row,
                entry == RowMap::kAbsent ? other : map_.value(entry));
      }
    }
  });
}

void LookupTable::SetAll(const Tensor& keys, const Tensor& values) {
  const int64_t count = CountKeys(keys);
  map_.Reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    map_.Set(keys.data() + i * map_.key_bytes(), values.data() + i * map_.value_bytes());
  }
}

void LookupTable::Insert(const Tensor& keys, const Tensor& values) {
  CountEntries(keys, values);
  const std::scoped_lock lock(mutex_);
  BeforeInsert(keys);
  SetAll(keys, values);
}

void LookupTable::Remove(const Tensor& keys) {
  const int64_t count = CountKeys(keys);
  const std::scoped_lock lock(mutex_);
  for (int64_t i = 0; i < count; ++i) map_.Erase(keys.data() + i * map_.key_bytes());
}

void LookupTable::Import(const Tensor& keys, const Tensor& values) {
  CountEntries(keys, values);
  const std::scoped_lock lock(mutex_);
  map_.Clear();
  SetAll(keys, values);
}

std::pair<Tensor, Tensor> LookupTable::Entries() const {
  const auto copy = [&](DType dtype, const Shape& row, const std::byte* first) {
    return Tensor::Borrow(dtype, Concat({map_.size()}, row), first).Clone();
  };
  return {copy(layout_.key_dtype, layout_.key_shape, map_.key(0)),
          copy(layout_.value_dtype, layout_.value_shape, map_.value(0))};
}

std::pair<Tensor, Tensor> LookupTable::Export() const {
  const std::shared_lock lock(mutex_);
  return Entries();
}

void LookupTable::Destroy() {
  const std::scoped_lock lock(mutex_);
  map_.Clear();
}

void LookupTable::Save(std::span<const Member> group, const SaveOptions& /*options*/,
                       BundleWriter& writer) {
  const std::shared_lock lock(mutex_);
  const auto add = [&](const std::string& key, DType dtype, const Shape& row, const void* first) {
    writer.Add(key, Tensor::Borrow(dtype, Concat({map_.size()}, row), first));
  };
  for (const Member& member : group) {
    add(member.name + "-keys", layout_.key_dtype, layout_.key_shape, map_.key(0));
    add(member.name + "-values", layout_.value_dtype, layout_.value_shape, map_.value(0));
  }
}

Saveable::Commit LookupTable::PrepareRestore(std::span<const Member> group,
                                             const RestoreOptions& options,
                                             CheckpointReader& reader) {
  const std::string& name = group.back().name;
  if (options.allow_missing_tables && !reader.Find(name + "-keys")) return {};
  return PrepareImport(reader.Read({name + "-keys", layout_.key_dtype}),
                       reader.Read({name + "-values", layout_.value_dtype}));
}

Saveable::Commit LookupTable::PrepareImport(const Tensor& keys, const Tensor& values) {
  auto staged = std::make_shared<LookupTable>(name_, layout_);
  staged->Import(keys, values);
  return [this, staged] {
    const std::scoped_lock lock(mutex_);
    std::swap(map_, staged->map_);
  };
}

Saveable::Commit StaticTable::PrepareImport(const Tensor& keys, const Tensor& values) {
  auto staged = std::make_shared<StaticTable>(name_, layout_);
  staged->Import(keys, values);
  return [this, staged] {
    const std::scoped_lock lock(mutex_);
    std::swap(map_, staged->map_);
    initialized_ = true;
  };
}

bool StaticTable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return initialized_;
}

void StaticTable::CheckFind(const Tensor& /*keys*/) const {
  if (initialized_) return;
  Fail(Code::kFailedPrecondition, "table ", name_, " is not initialised; run its initializer");
}

void StaticTable::Insert(const Tensor& /*keys*/, const Tensor& /*values*/) {
  Fail(Code::kUnimplemented, "cannot insert into the immutable table ", name_);
}

void StaticTable::Remove(const Tensor& /*keys*/) {
  Fail(Code::kUnimplemented, "cannot remove from the immutable table ", name_);
}

void StaticTable::Import(const Tensor& keys, const Tensor& values) {
  const int64_t count = CountEntries(keys, values);
  Require(count > 0, "table ", name_, " cannot be initialised with no keys");
  const std::scoped_lock lock(mutex_);
  if (initialized_) {
    // An initializer may run again; as in TensorFlow, only the sizes are compared.
    if (count == map_.size()) return;
    Fail(Code::kFailedPrecondition, "table ", name_, " already has ", map_.size(),
         " entries, and cannot be initialised again with ", count);
  }
  map_.Clear();
  SetAll(keys, values);
  for (int64_t i = 0; i < count && map_.size() < count; ++i) {
    int64_t entry = 0;
    map_.Find(keys.data() + i * map_.key_bytes(), std::span(&entry, 1));
    const Tensor value = Tensor::Borrow(values.dtype(), {}, values.data() + i * map_.value_bytes());
    if (Identical(value, Tensor::Borrow(values.dtype(), {}, map_.value(entry)))) continue;
    map_.Clear();
    const std::string key = keys.dtype() == DType::kString
                                ? StrCat("'", keys.data<TString>()[i], "'")
                                : StrCat(Indices(keys)[i]);
    Fail(Code::kFailedPrecondition, "table ", name_, " was given two values for the key ", key);
  }
  initialized_ = true;
}

std::pair<Tensor, Tensor> StaticTable::Export() const {
  const std::shared_lock lock(mutex_);
  if (!initialized_) Fail(Code::kAborted, "table ", name_, " is not initialised");
  return Entries();
}

void StaticTable::Destroy() {
  const std::scoped_lock lock(mutex_);
  map_.Clear();
  initialized_ = false;
}

DenseTable::DenseTable(std::string name, const Layout& layout, Buckets buckets)
    : LookupTable(std::move(name), layout), buckets_(std::move(buckets)) {
  Require(buckets_.max_load > 0 && buckets_.max_load < 1,
          "max_load_factor must be between 0 and 1, but is ", buckets_.max_load);
  Require(buckets_.count >= 4 && std::has_single_bit<uint64_t>(buckets_.count),
          "initial_num_buckets must be a power of two from 4 up, but is ", buckets_.count);
  Require(buckets_.empty_key.shape() == buckets_.deleted_key.shape(),
          "empty_key and deleted_key must have one shape, but are ", buckets_.empty_key, " and ",
          buckets_.deleted_key);
  Require(!Identical(buckets_.empty_key, buckets_.deleted_key),
          "empty_key and deleted_key must differ");
}

bool DenseTable::IsReserved(const std::byte* key) const {
  return map_.SameKey(key, buckets_.empty_key.data()) ||
         map_.SameKey(key, buckets_.deleted_key.data());
}

void DenseTable::RequireUnreserved(const Tensor& keys) const {
  for (int64_t i = CountKeys(keys) - 1; i >= 0; --i) {
    Require(!IsReserved(keys.data() + i * map_.key_bytes()), "key ", i,
            " is the empty_key or deleted_key of table ", name_);
  }
}

void DenseTable::BeforeInsert(const Tensor& keys) {
  RequireUnreserved(keys);
  const int64_t most_entries = map_.size() + CountKeys(keys);
  while (static_cast<float>(most_entries) >
         static_cast<float>(buckets_.count) * buckets_.max_load) {
    buckets_.count = CheckedMultiply(buckets_.count, 2);
  }
}

void DenseTable::Remove(const Tensor& keys) {
  RequireUnreserved(keys);
  LookupTable::Remove(keys);
}

void DenseTable::Import(const Tensor& keys, const Tensor& values) {
  RequireDTypes(keys.dtype(), values.dtype());
  const int64_t count = keys.rank() > 0 ? keys.dim(0) : 0;
  const Shape keys_shape{count, layout_.key_shape.num_elements()};
  const Shape values_shape{count, layout_.value_shape.num_elements()};
  Require(keys.shape() == keys_shape && values.shape() == values_shape,
          "expected buckets of shapes ", keys_shape, " and ", values_shape, ", but got ",
          keys.shape(), " and ", values.shape());
  const std::scoped_lock lock(mutex_);
  map_.Clear();
  buckets_.count = static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* key = keys.data() + i * map_.key_bytes();
    if (!IsReserved(key)) map_.Set(key, values.data() + i * map_.value_bytes());
  }
}

void DenseTable::Save(std::span<const Member> group, const SaveOptions& /*options*/,
                      BundleWriter& writer) {
  const auto [keys, values] = Export();
  for (const Member& member : group) {
    writer.Add(member.name + "-keys", keys);
    writer.Add(member.name + "-values", values);
  }
}

Saveable::Commit DenseTable::PrepareImport(const Tensor& keys, const Tensor& values) {
  auto staged = std::make_shared<DenseTable>(
      name_, layout_, Buckets{buckets_.empty_key, buckets_.deleted_key, 4, buckets_.max_load});
  staged->Import(keys, values);
  return [this, staged] {
    const std::scoped_lock lock(mutex_);
    std::swap(map_, staged->map_);
    buckets_.count = staged->buckets_.count;
  };
}

// TensorFlow's hash, without which it would not find the keys that Export places.
uint64_t DenseTable::BucketHash(const std::byte* key) const {
  const int64_t width = layout_.key_shape.num_elements();
  const Tensor parts = Tensor::Borrow(layout_.key_dtype, {width}, key);
  uint64_t hash = 0;
  for (int64_t i = 0; i < width; ++i) {
    const uint64_t part =
        parts.dtype() == DType::kString ? MurmurHash(parts.data<TString>()[i]) : Indices(parts)[i];
    if (width == 1) return part;
    hash ^= part + 0x9e3779b97f4a7800 + (hash << 10) + (hash >> 4);
  }
  return hash;
}

std::pair<Tensor, Tensor> DenseTable::Export() const {
  const std::shared_lock lock(mutex_);
  const int64_t key_width = layout_.key_shape.num_elements();
  const int64_t value_width = layout_.value_shape.num_elements();
  Tensor keys(layout_.key_dtype, {buckets_.count, key_width});
  Tensor values = Tensor::Zeros(layout_.value_dtype, {buckets_.count, value_width});
  const auto key_at = [&](uint64_t bucket) { return keys.data() + bucket * map_.key_bytes(); };
  for (int64_t i = 0; i < buckets_.count; ++i) {
    CopyElements(keys.dtype(), key_at(i), buckets_.empty_key.data(), key_width);
  }
  const uint64_t mask = buckets_.count - 1;
  for (int64_t entry = 0; entry < map_.size(); ++entry) {
    uint64_t bucket = BucketHash(map_.key(entry)) & mask;
    for (uint64_t step = 1; !IsReserved(key_at(bucket)); ++step) bucket = (bucket + step) & mask;
    CopyElements(keys.dtype(), key_at(bucket), map_.key(entry), key_width);
    CopyElements(values.dtype(), values.data() + bucket * map_.value_bytes(), map_.value(entry),
                 value_width);
  }
  return {std::move(keys), std::move(values)};
}

}  // namespace tenon
