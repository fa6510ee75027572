#include "core/io/saveable.h"

#include <unordered_map>

#include "core/graph/variable.h"
#include "core/io/tensor_slice.h"

namespace tenon {
namespace {

Object& ResourceOf(const Tensor& handle, std::string_view name) {
  Require(handle.dtype() == DType::kResource && handle.size() == 1 &&
              *handle.data<ObjectRef>() != nullptr,
          "'", name, "' must be one resource handle, but is ", handle);
  return **handle.data<ObjectRef>();
}

// In order of first appearance.
class Groups {
 public:
  void Add(Object& object, std::string_view name, std::string_view spec) {
    auto* resource = dynamic_cast<Saveable*>(&object);
    if (resource == nullptr) {
      Fail(Code::kUnimplemented, "'", name, "' is a ", object.kind(),
           ", which checkpoints cannot hold");
    }
    const auto [position, is_new] = positions_.try_emplace(resource->save_group(), groups_.size());
    if (is_new) groups_.emplace_back();
    groups_[position->second].push_back({resource, std::string(name), std::string(spec)});
  }

  void ForEach(std::string_view verb,
               FunctionRef<void(std::span<const Saveable::Member>)> visit) const {
    for (const std::vector<Saveable::Member>& group : groups_) {
      try {
        visit(group);
      } catch (Error& error) {
        error.AddContext(StrCat(verb, " '", group[0].name, "'"));
        throw;
      }
    }
  }

 private:
  std::unordered_map<const void*, size_t> positions_;
  std::vector<std::vector<Saveable::Member>> groups_;
};

// Returns the shape that the variable's new value takes.
Shape CheckFit(const RestoreTarget& target, const Variable& variable,
               const CheckpointReader& reader) {
  const StoredTensor stored = reader.Describe(target.name);
  Require(stored.dtype == variable.dtype(), "the variable holds ", variable.dtype(),
          ", but the checkpoint has ", stored.dtype);
  Shape shape = target.slice.empty() ? stored.shape : TensorSlice::Parse(target.slice).shape();
  Shape expected = target.shape.value_or(Shape::UnknownRank());
  if (!target.shape && variable.is_initialized()) {
    variable.Inspect([&](const Tensor& value) { expected = value.shape(); });
  }
  if (target.reshape && expected.num_elements() == shape.num_elements()) return expected;
  Require(expected.IsCompatibleWith(shape), "the variable has shape ", expected,
          ", but the checkpoint has ", shape);
  return shape;
}

}  // namespace

void AddToBundle(std::span<const TensorToSave> items, const SaveOptions& options,
                 BundleWriter& writer) {
  // All variables are read before the first write, so that they come from nearly one moment.
  std::vector<Tensor> values;
  Groups groups;
  for (const TensorToSave& item : items) {
    Tensor& value = values.emplace_back();
    if (item.value->dtype() != DType::kResource) {
      value = item.value->View();
    } else if (Object& object = ResourceOf(*item.value, item.name);
               auto* variable = dynamic_cast<Variable*>(&object)) {
      value = variable->Read();
    } else {
      groups.Add(object, item.name, item.slice);
    }
  }
  for (size_t i = 0; i < items.size(); ++i) {
    if (values[i].dtype() != DType::kInvalid) writer.Add(items[i].name, values[i], items[i].slice);
    values[i] = {};
  }
  groups.ForEach("saving", [&](std::span<const Saveable::Member> group) {
    group[0].resource->Save(group, options, writer);
  });
}

void SaveCheckpoint(const std::string& prefix, std::span<const TensorToSave> items,
                    const SaveOptions& options) {
  BundleWriter writer(prefix);
  AddToBundle(items, options, writer);
  writer.Commit();
}

PreparedRestore::PreparedRestore(std::shared_ptr<CheckpointReader> reader,
                                 std::span<const RestoreTarget> targets,
                                 const RestoreOptions& options)
    : reader_(std::move(reader)) {
  Groups groups;
  std::vector<Variable*> variables;
  std::vector<TensorRequest> requests;
  std::vector<Shape> shapes;
  for (const RestoreTarget& target : targets) {
    handles_.push_back(target.handle);
    Object& object = ResourceOf(target.handle, target.name);
    auto* variable = dynamic_cast<Variable*>(&object);
    if (variable == nullptr) {
      groups.Add(object, target.name, target.slice);
      continue;
    }
    try {
      shapes.push_back(CheckFit(target, *variable, *reader_));
    } catch (Error& error) {
      error.AddContext(StrCat("restoring '", target.name, "'"));
      throw;
    }
    variables.push_back(variable);
    requests.push_back({target.name, variable->dtype(), target.slice});
  }
  groups.ForEach("restoring", [&](std::span<const Saveable::Member> group) {
    commits_.push_back(group[0].resource->PrepareRestore(group, options, *reader_));
  });
  const std::vector<Tensor> values = reader_->Read(requests);
  for (size_t i = 0; i < values.size(); ++i) {
    commits_.emplace_back([variable = variables[i], value = values[i].Reshaped(shapes[i])] {
      variable->Assign(value);
    });
  }
}

void PreparedRestore::Commit() {
  for (const Saveable::Commit& commit : std::exchange(commits_, {})) {
    if (commit) commit();
  }
}

}  // namespace tenon
