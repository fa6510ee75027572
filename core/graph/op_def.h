#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/op_spec.h"

namespace tenon {

struct GradientRule;

// An OpSpec with its signature and attributes parsed.
struct OpDef {
  struct Arg {
    std::string name;
    DType dtype = DType::kInvalid;  // If it is fixed.
    std::string type_attr;
    std::string number_attr;
    std::string type_list_attr;
    bool is_ref = false;
    bool by_value = false;
    bool kept = false;
  };

  struct Attr {
    std::string name;
    AttrKind kind = AttrKind::kNone;
    bool is_list = false;
    std::optional<AttrValue> default_value;
    std::optional<int64_t> minimum;  // Of an int, or of a list's length.
    TypeSet allowed_types = 0;       // 0 allows all.
    std::vector<std::string> allowed_strings;
  };

  // Throws INTERNAL if the spec is malformed.
  explicit OpDef(const OpSpec& spec);

  bool Has(OpFlags flag) const { return (spec.flags & flag) != 0; }

  const OpSpec& spec;
  const GradientRule* gradient = nullptr;
  std::string name;
  std::vector<Arg> inputs;
  std::vector<Arg> outputs;
  std::vector<Attr> attrs;
};

// Fills in defaults, checks the attributes and lays out the ports. Throws INVALID_ARGUMENT.
// Attributes that the op does not declare are kept and ignored.
std::shared_ptr<const TypedOp> MakeTypedOp(const OpDef& def, Attrs attrs);
// The same, first taking missing type and count attributes from the inputs' dtypes. With several
// list arguments of different lengths, the caller must give the lengths.
std::shared_ptr<const TypedOp> MakeTypedOp(const OpDef& def, Attrs attrs,
                                           std::span<const DType> input_dtypes);

// Ops by name. Each is parsed when first found, to keep start-up short. Safe from many threads.
class OpTable {
 public:
  using GradientFinder = const GradientRule* (*)(std::string_view op);

  explicit OpTable(std::span<const OpList> lists, GradientFinder find_gradient = nullptr);
  ~OpTable();

  const OpDef* Find(std::string_view name) const;
  // Throws UNIMPLEMENTED if there is none.
  const OpDef& Get(std::string_view name) const;
  // Sorted, internal ops included.
  std::vector<std::string_view> Names() const;

 private:
  struct Entry;
  std::unique_ptr<Entry[]> entries_;
  size_t size_ = 0;
  GradientFinder find_gradient_;
};

}  // namespace tenon
