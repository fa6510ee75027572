// Keeping a loaded model's nodes to the files that are its own, or that the caller has named.
//
// A node is confined by a mark among its attributes, so that every copy of it is too. The mark is a
// resource tensor, which no file can hold, under a hidden name, which is never imported, exported
// or listed.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/typed_op.h"

namespace tenon {

class MemoryBudget;

enum class Access : uint8_t { kRead, kWrite };

// The rules for one model. Safe to use from many threads once its assets are added.
class Confinement final : public Object {
 public:
  static constexpr std::string_view kKind = "confinement";

  struct Options {
    std::vector<std::string> allowed_paths;  // Besides those of TENON_ALLOW_PATHS.
    bool trusts_model = false;               // As does TENON_TRUST_MODELS=1.
  };

  // `budget` may be null.
  Confinement(const std::string& directory, const Options& options,
              std::shared_ptr<MemoryBudget> budget);

  std::string_view kind() const override { return kKind; }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

  // The model names its assets, so feeding one does not make it the caller's. Throws unless the
  // model may read it anyway.
  void AddAsset(const std::string& path);
  // Until then all feeds come from the loader, and grant nothing.
  void FinishLoading() { is_loaded_ = true; }

  // These throw PERMISSION_DENIED.
  void RequireFile(std::string_view path, Access access) const;
  void RequireCheckpoint(std::string_view prefix, Access access) const;
  // `path` is a match of `pattern`, for which RequireCheckpoint has passed.
  void RequireMatch(std::string_view pattern, std::string_view path) const;

 private:
  bool WasFed(std::string_view path) const;
  bool IsCallersCheckpoint(std::string_view prefix) const;
  bool IsWithinBounds(std::string_view path, Access access) const;
  [[noreturn]] void Refuse(std::string_view path, Access access) const;

  const bool is_trusted_;
  const std::shared_ptr<MemoryBudget> budget_;
  std::string directory_;  // Absolute, as the allowed paths are.
  std::vector<std::string> allowed_;
  std::set<std::string, std::less<>> assets_;
  std::atomic<bool> is_loaded_ = false;
};

// Its zero byte keeps it out of the C API's reach.
inline constexpr std::string_view kConfinementAttr{"_\0confinement", 13};
// On a function: how many of its last arguments come from the model, and not from the caller.
inline constexpr std::string_view kOwnInputsAttr{"_\0own_inputs", 12};

inline bool IsHiddenAttr(std::string_view name) { return name.starts_with({"_\0", 2}); }

AttrValue MarkOf(std::shared_ptr<Confinement> confinement);
// Null if there is no mark.
const Confinement* ConfinementOf(const Attrs& attrs);

// Whether the op has effects and takes a string, as any that touches a file does.
bool MayTouchFiles(const OpDef& def);
// Whether a model's node of this op needs the mark. So do all that call functions.
bool NeedsMark(const OpDef& def, const Attrs& attrs);
// A copy of a built-in op, with the mark.
std::shared_ptr<const TypedOp> WithMark(const TypedOp& op, const AttrValue& mark);

// Every kernel that touches a file calls one of these first, with its node's attributes.
void RequireFileAccess(const Attrs& attrs, std::string_view path, Access access);
void RequireCheckpointAccess(const Attrs& attrs, std::string_view prefix, Access access);

}  // namespace tenon
