// The three kinds of lookup table. All are safe to use from many threads.
#pragma once

#include <shared_mutex>
#include <string>
#include <utility>

#include "core/io/saveable.h"
#include "core/ops/state/handles.h"
#include "core/ops/state/row_map.h"

namespace tenon {

// A mutable table, and the base of the other kinds. Keys come in a tensor whose shape ends with the
// key shape; values have the same leading dimensions and then the value shape.
class LookupTable : public Destructible, public Saveable {
 public:
  static constexpr std::string_view kKind = "lookup table";

  struct Layout {
    DType key_dtype;
    DType value_dtype;
    Shape key_shape;
    Shape value_shape;
  };

  LookupTable(std::string name, const Layout& layout);

  std::string_view kind() const override { return kKind; }
  const Layout& layout() const { return layout_; }
  void RequireDTypes(DType key_dtype, DType value_dtype) const;
  // The shape of the values that go with `keys`.
  Shape ValuesShape(const Tensor& keys) const;

  int64_t Size() const;
  // `values` has ValuesShape(keys). `fallback` is one value, or one for each key.
  void Find(const Tensor& keys, const Tensor& fallback, Tensor& values) const;
  virtual void Insert(const Tensor& keys, const Tensor& values);
  virtual void Remove(const Tensor& keys);
  // Replaces the contents with what Export gave.
  virtual void Import(const Tensor& keys, const Tensor& values);
  virtual std::pair<Tensor, Tensor> Export() const;
  void Destroy() override;

  // What Export gives, under "-keys" and "-values".
  void Save(std::span<const Member> group, const SaveOptions& options,
            BundleWriter& writer) override;
  Commit PrepareRestore(std::span<const Member> group, const RestoreOptions& options,
                        CheckpointReader& reader) override;

 protected:
  // Imports into a map of its own, which the result swaps in.
  virtual Commit PrepareImport(const Tensor& keys, const Tensor& values);
  // Both throw on wrong dtypes or shapes.
  int64_t CountKeys(const Tensor& keys) const;
  int64_t CountEntries(const Tensor& keys, const Tensor& values) const;

  // TensorFlow's other kinds accept a fallback for each key, but use only the first.
  virtual bool has_fallback_per_key() const { return true; }

  // These are called with the lock held.
  virtual void CheckFind(const Tensor& /*keys*/) const {}
  virtual void BeforeInsert(const Tensor& /*keys*/) {}
  void SetAll(const Tensor& keys, const Tensor& values);
  std::pair<Tensor, Tensor> Entries() const;

  const std::string name_;
  const Layout layout_;
  mutable std::shared_mutex mutex_;
  RowMap map_;
};

// Filled once, by Import, and unusable until then.
class StaticTable final : public LookupTable {
 public:
  using LookupTable::LookupTable;

  bool is_initialized() const;
  void Insert(const Tensor& keys, const Tensor& values) override;
  void Remove(const Tensor& keys) override;
  void Import(const Tensor& keys, const Tensor& values) override;
  std::pair<Tensor, Tensor> Export() const override;
  void Destroy() override;

 private:
  Commit PrepareImport(const Tensor& keys, const Tensor& values) override;
  bool has_fallback_per_key() const override { return false; }
  void CheckFind(const Tensor& keys) const override;

  bool initialized_ = false;
};

// A mutable table that exports and imports the buckets of TensorFlow's open-addressing table, in
// which two reserved keys mark the unused ones. That is what its checkpoints hold.
class DenseTable final : public LookupTable {
 public:
  struct Buckets {
    Tensor empty_key;
    Tensor deleted_key;
    int64_t count;
    float max_load;
  };

  DenseTable(std::string name, const Layout& layout, Buckets buckets);

  void Remove(const Tensor& keys) override;
  void Import(const Tensor& keys, const Tensor& values) override;
  std::pair<Tensor, Tensor> Export() const override;
  void Save(std::span<const Member> group, const SaveOptions& options,
            BundleWriter& writer) override;

 private:
  Commit PrepareImport(const Tensor& keys, const Tensor& values) override;
  bool has_fallback_per_key() const override { return false; }
  void CheckFind(const Tensor& keys) const override { RequireUnreserved(keys); }
  void BeforeInsert(const Tensor& keys) override;
  bool IsReserved(const std::byte* key) const;
  void RequireUnreserved(const Tensor& keys) const;
  uint64_t BucketHash(const std::byte* key) const;

  Buckets buckets_;
};

}  // namespace tenon
