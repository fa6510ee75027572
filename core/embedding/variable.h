#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "core/embedding/table.h"
#include "core/io/saveable.h"

namespace tenon::embedding {

// What the handle of an embedding variable or a hash table points to: one column of one table. A
// slot is another such variable on its primary's table. Safe to use from many threads.
class EmbeddingVariable final : public Object, public Saveable {
 public:
  static constexpr std::string_view kKind = "embedding variable";

  EmbeddingVariable(std::string name, DType key_dtype, DType dtype, Shape row_shape);

  std::string_view kind() const override { return kKind; }
  const std::string& name() const { return name_; }
  DType key_dtype() const { return key_dtype_; }
  DType dtype() const { return dtype_; }
  const Shape& row_shape() const { return row_shape_; }
  size_t row_bytes() const { return row_shape_.num_elements() * SizeOf(dtype_); }

  // `initial` is one row, or several. As in DeepRec, these do nothing the second time, so that
  // running a slot's initialiser never empties its primary.
  void Initialize(TableOptions options, const Tensor& initial);
  void InitializeAsSlot(const EmbeddingVariable& primary, const Tensor& initial);
  bool is_initialized() const { return is_initialized_; }

  // These throw FAILED_PRECONDITION until it is initialised.
  Table& table() const;
  int column() const;
  const std::string& primary_name() const;

  // Throws unless the tensor has the key dtype.
  Keys KeysOf(const Tensor& keys) const;

  // All tables in a checkpoint are one group, and so come from one moment.
  const void* save_group() const override;
  void Save(std::span<const Member> group, const SaveOptions& options,
            BundleWriter& writer) override;
  Commit PrepareRestore(std::span<const Member> group, const RestoreOptions& options,
                        CheckpointReader& reader) override;

 private:
  Tensor AsRows(const Tensor& initial) const;
  void RequireInitialized() const;

  const std::string name_;
  const DType key_dtype_;
  const DType dtype_;
  const Shape row_shape_;
  std::mutex mutex_;
  std::atomic<bool> is_initialized_ = false;
  std::shared_ptr<Table> table_;
  int column_ = 0;
  std::string primary_name_;
};

}  // namespace tenon::embedding
