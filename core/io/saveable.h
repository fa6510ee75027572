// Saving and restoring resources. Savers, object checkpoints and SavedModels all come through here.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/tensor.h"
#include "core/io/bundle_writer.h"
#include "core/io/checkpoint_reader.h"

namespace tenon {

struct SaveOptions {
  // An incremental save has the same keys, and variables whole. Only resources may write less.
  enum class Kind : uint8_t { kFull = 0, kExport = 1, kIncremental = 2 };

  Kind kind = Kind::kFull;
  std::optional<int64_t> global_step = {};
};

struct RestoreOptions {
  // Lets a resource that the checkpoint lacks stay as it is. Variables must always be there.
  bool allow_missing_tables = false;
};

// A resource that writes and reads its own entries: a second base class beside Object.
class Saveable {
 public:
  struct Member {
    Saveable* resource;
    // What its entries' keys start with: "t" gives "t-keys" and "t-values".
    std::string name;
    // The caller's `shape_and_slices` text, which is the resource's to interpret: for example,
    // which part of a partitioned whole it is. The parts of one whole may share a name.
    std::string spec;
  };
  // Puts what was checked in place. Only a failing disk or a lack of memory may make it throw.
  using Commit = std::function<void()>;

  virtual ~Saveable() = default;

  // Resources with the same group are saved and restored by one call, on the first of them. That is
  // how tables and their slots come from one moment.
  virtual const void* save_group() const { return this; }
  virtual void Save(std::span<const Member> group, const SaveOptions& options,
                    BundleWriter& writer) = 0;
  // Reads and checks everything, and changes nothing. The reader outlives the result.
  virtual Commit PrepareRestore(std::span<const Member> group, const RestoreOptions& options,
                                CheckpointReader& reader) = 0;
};

// Adds tensors, and for a resource scalar what it holds: a Variable or a Saveable. Variables are
// not copied, unless another thread updates one meanwhile.
void AddToBundle(std::span<const TensorToSave> items, const SaveOptions& options,
                 BundleWriter& writer);
// The same as a whole bundle.
void SaveCheckpoint(const std::string& prefix, std::span<const TensorToSave> items,
                    const SaveOptions& options = {});

struct RestoreTarget {
  std::string name;
  Tensor handle;  // Of a Variable or a Saveable.
  std::string slice = {};
  // What a variable's value must fit. Without one, the shape of its present value, if it has any.
  std::optional<Shape> shape = {};
  // Accepts any stored shape that has as many elements.
  bool reshape = false;
};

// A restore that can no longer fail. Dropping it changes nothing.
class PreparedRestore {
 public:
  // Errors name the key.
  PreparedRestore(std::shared_ptr<CheckpointReader> reader, std::span<const RestoreTarget> targets,
                  const RestoreOptions& options = {});

  void Commit();

 private:
  std::shared_ptr<CheckpointReader> reader_;
  std::vector<Tensor> handles_;
  std::vector<Saveable::Commit> commits_;
};

}  // namespace tenon
