// Checkpoints, their state file, writing SavedModels, and optimizers' update plans.

#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "bindings/python/native/support.h"

namespace tenon::python {
namespace {

using Dims = std::vector<int64_t>;

template <typename Range>
int SizeOf(const Range& items) {
  return static_cast<int>(items.size());
}

const char* OrNull(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

// Each is a name, an eager tensor or handle, and a slice.
using Items = std::vector<std::tuple<std::string, py::object, std::string>>;

struct SavedItems {
  explicit SavedItems(const Items& given) {
    for (const auto& [name, value, slice] : given) {
      items.push_back({name.c_str(), tensors.emplace_back(TensorOf(value)).get(), slice.c_str()});
    }
  }

  std::vector<Owned<TF_Tensor>> tensors;
  std::vector<TN_SavedItem> items;
};

void SaveCheckpoint(const std::string& prefix, const Items& given, int kind, int64_t global_step) {
  const SavedItems saved(given);
  const TN_SaveOptions options = {static_cast<TN_SaveKind>(kind), global_step};
  CallLibrary([&](TF_Status* status) {
    TN_SaveCheckpoint(prefix.c_str(), saved.items.data(), SizeOf(saved.items), &options, status);
  });
}

void WriteSavedModel(const std::string& directory, std::string_view meta_graph_def,
                     const Items& given,
                     const std::vector<std::pair<std::string, std::string>>& files) {
  const SavedItems saved(given);
  std::vector<TN_Asset> assets;
  for (const auto& [source, filename] : files) assets.push_back({source.c_str(), filename.c_str()});
  const TF_Buffer buffer = {meta_graph_def.data(), meta_graph_def.size(), nullptr};
  CallLibrary([&](TF_Status* status) {
    TN_WriteSavedModel(directory.c_str(), &buffer, saved.items.data(), SizeOf(saved.items),
                       assets.data(), SizeOf(assets), status);
  });
}

struct Restore {
  void Commit() const {
    CallLibrary([&](TF_Status* status) { TN_CommitRestore(restore.get(), status); });
  }

  Owned<TN_Restore> restore;
};

// Python keeps two threads from using one at once.
class Checkpoint {
 public:
  // A name, a handle, a slice, whether a shape is given, its dimensions, and whether to reshape.
  using Target = std::tuple<std::string, py::object, std::string, bool, std::optional<Dims>, bool>;

  explicit Checkpoint(const std::string& prefix) {
    CallLibrary(
        [&](TF_Status* status) { checkpoint_.reset(TN_OpenCheckpoint(prefix.c_str(), status)); });
  }

  py::list Tensors() const {
    py::list list;
    while (const TN_StoredTensor* each = TN_CheckpointAt(checkpoint_.get(), SizeOf(list))) {
      list.append(py::make_tuple(Text(each->name), static_cast<int>(each->type),
                                 Dims(each->dims, each->dims + std::max(each->num_dims, 0))));
    }
    return list;
  }

  py::object Read(const std::string& name, const std::string& slice) const {
    Owned<TF_Tensor> tensor;
    CallLibrary([&](TF_Status* status) {
      tensor.reset(TN_CheckpointRead(checkpoint_.get(), name.c_str(), slice.c_str(), status));
    });
    return WrapTensor(tensor);
  }

  Restore Prepare(const std::vector<Target>& given, bool allow_missing_tables) const {
    std::vector<Owned<TF_Tensor>> handles;
    std::vector<TN_RestoreTarget> targets;
    for (const auto& [name, handle, slice, has_shape, dims, reshape] : given) {
      targets.push_back({name.c_str(), handles.emplace_back(TensorOf(handle)).get(), slice.c_str(),
                         has_shape, dims ? SizeOf(*dims) : -1, dims ? dims->data() : nullptr,
                         reshape});
    }
    Restore prepared;
    CallLibrary([&](TF_Status* status) {
      prepared.restore.reset(TN_PrepareRestore(checkpoint_.get(), targets.data(), SizeOf(targets),
                                               allow_missing_tables, status));
    });
    return prepared;
  }

 private:
  Owned<TN_Checkpoint> checkpoint_;
};

py::tuple LayOutObjects(
    int count, const std::vector<std::tuple<int, std::string, int>>& given_edges,
    const std::vector<std::tuple<int, int, std::string, int>>& given_slots,
    const std::vector<std::tuple<int, std::string, std::string>>& given_values) {
  std::vector<TN_ObjectEdge> edges;
  for (const auto& [parent, name, child] : given_edges) {
    edges.push_back({parent, name.c_str(), child});
  }
  std::vector<TN_ObjectSlot> slots;
  for (const auto& [optimizer, variable, name, slot] : given_slots) {
    slots.push_back({optimizer, variable, name.c_str(), slot});
  }
  std::vector<TN_ObjectValue> values;
  for (const auto& [object, attribute, full_name] : given_values) {
    values.push_back({object, attribute.c_str(), full_name.c_str(), nullptr});
  }
  const TN_Objects objects = {count,         edges.data(),  SizeOf(edges), slots.data(),
                              SizeOf(slots), values.data(), SizeOf(values)};
  std::vector<int> ids(std::max(count, 0));
  const Owned<TF_Buffer> graph(TF_NewBuffer());
  const Status status;
  const Owned<TN_Strings> keys(TN_LayOutObjects(&objects, ids.data(), graph.get(), status));
  status.Check();
  return py::make_tuple(ids, ToList(keys.get()),
                        py::bytes(static_cast<const char*>(graph->data), graph->length));
}

// The latest path, all paths, their times, and when one was last preserved.
using State = std::tuple<std::string, std::vector<std::string>, std::vector<double>, double>;

struct StateView {
  explicit StateView(const State& state) {
    const auto& [latest, all, times, last_preserved] = state;
    if (!times.empty() && times.size() != all.size()) {
      throw py::value_error("there must be one timestamp for each checkpoint");
    }
    for (const std::string& path : all) paths.push_back(path.c_str());
    view = {latest.c_str(), paths.data(), SizeOf(paths), times.empty() ? nullptr : times.data(),
            last_preserved};
  }

  std::vector<const char*> paths;
  TN_CheckpointState view = {};
};

template <typename Get>
py::object FetchState(Get get) {
  Owned<TN_CheckpointState> state;
  CallLibrary([&](TF_Status* status) { state.reset(get(status)); });
  if (state == nullptr) return py::none();
  py::list paths;
  py::list times;
  for (int i = 0; i < state->num_paths; ++i) {
    paths.append(py::bytes(state->paths[i]));
    if (state->timestamps != nullptr) times.append(state->timestamps[i]);
  }
  return py::make_tuple(py::bytes(state->latest), paths, times, state->last_preserved);
}

py::object RecordCheckpoint(const State& before, const std::string& prefix, double now,
                            int max_to_keep, double hours, const std::string& filename,
                            const std::string& meta_suffix, bool relative_paths, bool is_saver) {
  const StateView state(before);
  const TN_Retention retention = {max_to_keep,         hours,          filename.c_str(),
                                  meta_suffix.c_str(), relative_paths, is_saver};
  return FetchState([&](TF_Status* status) {
    return TN_RecordCheckpoint(&state.view, prefix.c_str(), now, &retention, status);
  });
}

void DefineStateFile(py::module_& module) {
  using Path = const std::string&;
  module.def("record_checkpoint", RecordCheckpoint);
  module.def("read_checkpoint_state", [](Path directory, Path filename) {
    return FetchState([&](TF_Status* status) {
      return TN_ReadCheckpointState(directory.c_str(), filename.c_str(), status);
    });
  });
  module.def("resume_checkpoint_state", [](Path directory, double now) {
    return FetchState([&](TF_Status* status) {
      return TN_ResumeCheckpointState(directory.c_str(), now, status);
    });
  });
  module.def("write_checkpoint_state",
             [](Path directory, Path filename, const State& given, bool relative_paths) {
               const StateView state(given);
               CallLibrary([&](TF_Status* status) {
                 TN_WriteCheckpointState(directory.c_str(), filename.c_str(), &state.view,
                                         relative_paths, status);
               });
             });
  module.def("latest_checkpoint", [](Path directory, Path filename) -> py::object {
    Owned<TN_Strings> found;
    CallLibrary([&](TF_Status* status) {
      found.reset(TN_LatestCheckpoint(directory.c_str(), filename.c_str(), status));
    });
    const char* prefix = TN_StringsAt(found.get(), 0);
    return prefix != nullptr ? py::object(py::bytes(prefix)) : py::none();
  });
  module.def("checkpoint_exists", [](Path prefix) { return TN_CheckpointExists(prefix.c_str()); });
  module.def("remove_checkpoint", [](Path prefix, const std::optional<std::string>& meta_suffix) {
    CallLibrary([&](TF_Status* status) {
      TN_RemoveCheckpoint(prefix.c_str(), OrNull(meta_suffix), status);
    });
  });
  module.def("replace_file", [](Path path, std::string_view data) {
    CallLibrary(
        [&](TF_Status* status) { TN_ReplaceFile(path.c_str(), data.data(), data.size(), status); });
  });
}

// Reads the fields that shape a plan or its slots. The others are given when it is followed.
py::tuple UpdatePlan(int kind, const py::dict& fields, int target, bool sparse) {
  TN_OptimizerConfig config = TN_DefaultOptimizer(static_cast<TN_OptimizerKind>(kind));
  const auto read = [&]<typename T>(const char* name, T& field) {
    if (fields.contains(name)) field = fields[name].cast<T>();
  };
  read("v1", config.v1);
  read("weight_decay", config.weight_decay);
  read("epsilon", config.epsilon);
  read("initial_accumulator", config.initial_accumulator);
  read("nesterov", config.nesterov);
  read("centered", config.centered);
  read("amsgrad", config.amsgrad);
  const Status status;
  const Owned<TN_UpdatePlan> plan(
      TN_NewUpdatePlan(&config, static_cast<TN_UpdateTarget>(target), sparse, status));
  status.Check();
  py::list slots;
  for (int i = 0; i < plan->num_slots; ++i) {
    slots.append(py::make_tuple(plan->slots[i].name, plan->slots[i].initial_value));
  }
  py::list steps;
  for (int i = 0; i < plan->num_steps; ++i) {
    const TN_UpdateStep& step = plan->steps[i];
    using Names = std::vector<std::string>;
    steps.append(py::make_tuple(step.op, Names(step.inputs, step.inputs + step.num_inputs),
                                Names(step.outputs, step.outputs + step.num_outputs),
                                step.true_attr, step.type_attr));
  }
  return py::make_tuple(slots, steps);
}

void DefineTrain(py::module_& module) {
  py::class_<Restore>(module, "Restore").def("commit", &Restore::Commit);
  py::class_<Checkpoint>(module, "Checkpoint")
      .def(py::init<const std::string&>())
      .def("tensors", &Checkpoint::Tensors)
      .def("read", &Checkpoint::Read)
      .def("prepare", &Checkpoint::Prepare);
  module.def("save_checkpoint", SaveCheckpoint)
      .def("write_saved_model", WriteSavedModel)
      .def("lay_out_objects", LayOutObjects)
      .def("update_plan", UpdatePlan);
  DefineStateFile(module);
}

const Area kTrain(DefineTrain);

}  // namespace
}  // namespace tenon::python
