#include "core/embedding/variable.h"

#include "core/embedding/checkpoint.h"

namespace tenon::embedding {

EmbeddingVariable::EmbeddingVariable(std::string name, DType key_dtype, DType dtype,
                                     Shape row_shape)
    : name_(std::move(name)),
      key_dtype_(key_dtype),
      dtype_(dtype),
      row_shape_(std::move(row_shape)) {
  Require(row_shape_.num_elements() > 0, "the rows of '", name_,
          "' need a known shape with at least one element, not ", row_shape_);
}

Tensor EmbeddingVariable::AsRows(const Tensor& initial) const {
  const bool is_one_row = initial.shape() == row_shape_;
  Require(initial.dtype() == dtype_ &&
              (is_one_row || (initial.rank() > 0 && initial.shape().Sub(1) == row_shape_)),
          "the rows of '", name_, "' are ", dtype_, row_shape_, ", but its initial value is ",
          initial);
  return initial.Reshaped(Concat({is_one_row ? 1 : initial.dim(0)}, row_shape_));
}

void EmbeddingVariable::Initialize(TableOptions options, const Tensor& initial) {
  const std::lock_guard lock(mutex_);
  if (is_initialized_) return;
  options.key_dtype = key_dtype_;
  table_ = std::make_shared<Table>(std::move(options), AsRows(initial));
  primary_name_ = name_;
  is_initialized_ = true;
}

void EmbeddingVariable::InitializeAsSlot(const EmbeddingVariable& primary, const Tensor& initial) {
  const std::lock_guard lock(mutex_);
  if (is_initialized_) return;
  Require(primary.key_dtype_ == key_dtype_, "the slot '", name_, "' has ", key_dtype_,
          " keys, but '", primary.name_, "' has ", primary.key_dtype_, " keys");
  column_ = primary.table().AddColumn(AsRows(initial));
  table_ = primary.table_;
  primary_name_ = primary.primary_name_;
  is_initialized_ = true;
}

void EmbeddingVariable::RequireInitialized() const {
  if (is_initialized_) return;
  Fail(Code::kFailedPrecondition, "the table '", name_,
       "' is not initialised; run its initialiser or restore it from a checkpoint");
}

Table& EmbeddingVariable::table() const {
  RequireInitialized();
  return *table_;
}

int EmbeddingVariable::column() const {
  RequireInitialized();
  return column_;
}

const std::string& EmbeddingVariable::primary_name() const {
  RequireInitialized();
  return primary_name_;
}

Keys EmbeddingVariable::KeysOf(const Tensor& keys) const {
  Require(keys.dtype() == key_dtype_, "the table '", name_, "' has ", key_dtype_, " keys, but got ",
          keys.dtype(), " keys");
  return Keys(keys);
}

const void* EmbeddingVariable::save_group() const { return &kKind; }

void EmbeddingVariable::Save(std::span<const Member> group, const SaveOptions& options,
                             BundleWriter& writer) {
  SaveTables(PartsOf(group), options, writer);
}

Saveable::Commit EmbeddingVariable::PrepareRestore(std::span<const Member> group,
                                                   const RestoreOptions& options,
                                                   CheckpointReader& reader) {
  return PrepareTables(PartsOf(group), {.allow_missing = options.allow_missing_tables}, reader);
}

}  // namespace tenon::embedding
