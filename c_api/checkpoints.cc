// Saving and restoring: named items, objects, the state file, and SavedModels.

#include <optional>

#include "c_api/handles.h"
#include "core/base/parallel.h"
#include "core/base/thread_grant.h"
#include "core/io/checkpoint_state.h"
#include "core/io/durable.h"
#include "core/io/saved_model_writer.h"
#include "core/train/object_graph.h"
#include "tenon/train.h"

using namespace tenon;
using namespace tenon::c_api;

struct TN_Checkpoint {
  explicit TN_Checkpoint(const char* prefix) : impl(std::make_shared<CheckpointReader>(prefix)) {
    for (const std::string_view name : impl->Names()) {
      stored.emplace_back(name, impl->Describe(name));
    }
    for (const auto& [name, tensor] : stored) {
      items.push_back(
          {name.c_str(), Wrap(tensor.dtype), tensor.shape.rank(), tensor.shape.begin()});
    }
  }

  std::shared_ptr<CheckpointReader> impl;
  std::vector<std::pair<std::string, StoredTensor>> stored;
  std::vector<TN_StoredTensor> items;
};

struct TN_Restore {
  PreparedRestore impl;
};

namespace {

std::string_view OrEmpty(const char* text) { return text != nullptr ? text : ""; }

std::string StateFilename(const char* filename) {
  return filename != nullptr ? filename : kStateFilename;
}

SaveOptions OptionsOf(const TN_SaveOptions* options) {
  if (options == nullptr) return {};
  Require(options->kind >= TN_SAVE_FULL && options->kind <= TN_SAVE_INCREMENTAL,
          static_cast<int>(options->kind), " is not a kind of save");
  return {static_cast<SaveOptions::Kind>(options->kind),
          options->global_step < 0 ? std::nullopt : std::optional(options->global_step)};
}

std::vector<TensorToSave> ItemsOf(const TN_SavedItem* items, int count) {
  std::vector<TensorToSave> tensors;
  for (const TN_SavedItem& item : Array(items, count, "items")) {
    tensors.push_back({NotNull(item.name, "an item's name"),
                       &NotNull(item.value, "an item's value")->impl, OrEmpty(item.slice)});
  }
  return tensors;
}

RestoreTarget TargetOf(const TN_RestoreTarget& given) {
  RestoreTarget target{.name = NotNull(given.name, "a target's name"),
                       .handle = NotNull(given.handle, "a target's handle")->impl,
                       .slice = std::string(OrEmpty(given.slice)),
                       .reshape = given.reshape};
  if (given.has_shape) {
    target.shape = given.num_dims < 0 ? Shape::UnknownRank()
                                      : Shape(Array(given.dims, given.num_dims, "dimensions"));
  }
  return target;
}

train::Objects ObjectsOf(const TN_Objects* given) {
  train::Objects objects{.count = NotNull(given, "the objects")->num_objects};
  for (const TN_ObjectEdge& edge : Array(given->edges, given->num_edges, "edges")) {
    objects.edges.push_back({edge.parent, NotNull(edge.name, "an edge's name"), edge.child});
  }
  for (const TN_ObjectSlot& slot : Array(given->slots, given->num_slots, "slots")) {
    objects.slots.push_back(
        {slot.optimizer, slot.variable, NotNull(slot.name, "a slot's name"), slot.slot});
  }
  for (const TN_ObjectValue& value : Array(given->values, given->num_values, "values")) {
    objects.values.push_back({value.object, NotNull(value.attribute, "a value's attribute"),
                              std::string(OrEmpty(value.full_name)),
                              value.handle != nullptr ? &value.handle->impl : nullptr});
  }
  return objects;
}

struct OwnedState : TN_CheckpointState {
  explicit OwnedState(CheckpointState state) : TN_CheckpointState{}, impl(std::move(state)) {
    for (const std::string& path : impl.paths) pointers.push_back(path.c_str());
    latest = impl.latest.c_str();
    paths = pointers.data();
    num_paths = static_cast<int>(pointers.size());
    timestamps = impl.timestamps.empty() ? nullptr : impl.timestamps.data();
    last_preserved = impl.last_preserved;
  }

  CheckpointState impl;
  std::vector<const char*> pointers;
};

TN_CheckpointState* NewState(CheckpointState state) { return new OwnedState(std::move(state)); }

CheckpointState StateOf(const TN_CheckpointState* given) {
  CheckpointState state{.latest = std::string(OrEmpty(NotNull(given, "the state")->latest)),
                        .paths = ToStrings(given->paths, given->num_paths, "paths"),
                        .last_preserved = given->last_preserved};
  if (given->timestamps != nullptr) {
    state.timestamps.assign(given->timestamps, given->timestamps + given->num_paths);
  }
  return state;
}

}  // namespace

void TN_SaveCheckpoint(const char* prefix, const TN_SavedItem* items, int num_items,
                       const TN_SaveOptions* options, TF_Status* status) {
  Guard(status, [&] {
    SaveCheckpoint(NotNull(prefix, "the prefix"), ItemsOf(items, num_items), OptionsOf(options));
  });
}

void TN_ReplaceFile(const char* path, const void* data, size_t size, TF_Status* status) {
  const TF_Buffer borrowed = {data, size, nullptr};
  Guard(status, [&] { ReplaceFile(NotNull(path, "the path"), BytesOf(&borrowed, "the data")); });
}

bool TN_CheckpointExists(const char* prefix) {
  return Guard(nullptr, [&] { return CheckpointExists(NotNull(prefix, "the prefix")); });
}

TN_Checkpoint* TN_OpenCheckpoint(const char* prefix, TF_Status* status) {
  return Guard(status, [&] { return new TN_Checkpoint(NotNull(prefix, "the prefix")); });
}

void TN_DeleteCheckpoint(TN_Checkpoint* checkpoint) { delete checkpoint; }

int TN_CheckpointCount(const TN_Checkpoint* checkpoint) {
  return checkpoint != nullptr ? static_cast<int>(checkpoint->items.size()) : 0;
}

const TN_StoredTensor* TN_CheckpointAt(const TN_Checkpoint* checkpoint, int index) {
  return checkpoint != nullptr ? ItemAt(checkpoint->items, index) : nullptr;
}

TF_Tensor* TN_CheckpointRead(TN_Checkpoint* checkpoint, const char* name, const char* slice,
                             TF_Status* status) {
  return Guard(status, [&] {
    const CallScope scope(MostGrantedThreads());
    return new TF_Tensor(
        NotNull(checkpoint, "the checkpoint")
            ->impl->Read({NotNull(name, "the name"), DType::kInvalid, OrEmpty(slice)}));
  });
}

TN_Restore* TN_PrepareRestore(TN_Checkpoint* checkpoint, const TN_RestoreTarget* targets,
                              int num_targets, bool allow_missing_tables, TF_Status* status) {
  return Guard(status, [&] {
    std::vector<RestoreTarget> all;
    for (const TN_RestoreTarget& each : Array(targets, num_targets, "targets")) {
      all.push_back(TargetOf(each));
    }
    const CallScope scope(MostGrantedThreads());
    return new TN_Restore{
        PreparedRestore(NotNull(checkpoint, "the checkpoint")->impl, all, {allow_missing_tables})};
  });
}

void TN_CommitRestore(TN_Restore* restore, TF_Status* status) {
  Guard(status, [&] { NotNull(restore, "the restore")->impl.Commit(); });
}

void TN_DeleteRestore(TN_Restore* restore) { delete restore; }

TN_Strings* TN_LayOutObjects(const TN_Objects* objects, int* node_ids, TF_Buffer* object_graph,
                             TF_Status* status) {
  return Guard(status, [&] {
    RequireEmpty(object_graph, "the buffer for the object graph");
    train::ObjectLayout layout = train::LayOut(ObjectsOf(objects));
    std::ranges::copy(layout.node_ids, NotNull(node_ids, "the array of node ids"));
    auto keys = std::make_unique<TN_Strings>(TN_Strings{std::move(layout.keys)});
    Fill(object_graph, layout.object_graph);
    return keys.release();
  });
}

void TN_MatchObjects(const TN_Objects* objects, const TF_Buffer* object_graph, int root_id,
                     int* node_ids, TF_Status* status) {
  Guard(status, [&] {
    std::ranges::copy(
        train::Match(ObjectsOf(objects), BytesOf(object_graph, "the object graph"), root_id),
        NotNull(node_ids, "the array of node ids"));
  });
}

void TN_SaveObjects(const char* prefix, const TN_Objects* objects, const TN_SaveOptions* options,
                    TF_Status* status) {
  Guard(status, [&] {
    train::SaveObjects(NotNull(prefix, "the prefix"), ObjectsOf(objects), OptionsOf(options));
  });
}

void TN_RestoreObjects(const char* prefix, const TN_Objects* objects, bool allow_partial,
                       TF_Status* status) {
  Guard(status, [&] {
    const CallScope scope(MostGrantedThreads());
    train::RestoreObjects(NotNull(prefix, "the prefix"), ObjectsOf(objects), allow_partial);
  });
}

void TN_DeleteCheckpointState(TN_CheckpointState* state) { delete static_cast<OwnedState*>(state); }

TN_CheckpointState* TN_ReadCheckpointState(const char* directory, const char* filename,
                                           TF_Status* status) {
  return Guard(status, [&] {
    std::optional<CheckpointState> state =
        ReadCheckpointState(NotNull(directory, "the directory"), StateFilename(filename));
    return state ? NewState(*std::move(state)) : nullptr;
  });
}

void TN_WriteCheckpointState(const char* directory, const char* filename,
                             const TN_CheckpointState* state, bool relative_paths,
                             TF_Status* status) {
  Guard(status, [&] {
    WriteCheckpointState(NotNull(directory, "the directory"), StateFilename(filename),
                         StateOf(state), relative_paths);
  });
}

TN_Strings* TN_LatestCheckpoint(const char* directory, const char* filename, TF_Status* status) {
  return Guard(status, [&] {
    const std::optional<std::string> latest =
        LatestCheckpoint(NotNull(directory, "the directory"), StateFilename(filename));
    return latest ? new TN_Strings{{*latest}} : new TN_Strings;
  });
}

void TN_RemoveCheckpoint(const char* prefix, const char* meta_suffix, TF_Status* status) {
  Guard(status, [&] {
    RemoveCheckpoint(NotNull(prefix, "the prefix"), std::string(OrEmpty(meta_suffix)));
  });
}

TN_CheckpointState* TN_ResumeCheckpointState(const char* directory, double now, TF_Status* status) {
  return Guard(status, [&] {
    return NewState(ResumeCheckpointState(NotNull(directory, "the directory"), now));
  });
}

TN_CheckpointState* TN_RecordCheckpoint(const TN_CheckpointState* before, const char* prefix,
                                        double now, const TN_Retention* retention,
                                        TF_Status* status) {
  return Guard(status, [&] {
    const TN_Retention& given = *NotNull(retention, "the retention");
    return NewState(RecordCheckpoint(
        StateOf(before), NotNull(prefix, "the prefix"), now,
        {given.max_to_keep, given.keep_every_n_hours, StateFilename(given.filename),
         std::string(OrEmpty(given.meta_suffix)), given.relative_paths, given.is_saver}));
  });
}

void TN_WriteSavedModel(const char* directory, const TF_Buffer* meta_graph_def,
                        const TN_SavedItem* items, int num_items, const TN_Asset* assets,
                        int num_assets, TF_Status* status) {
  Guard(status, [&] {
    std::vector<Asset> files;
    for (const TN_Asset& asset : Array(assets, num_assets, "assets")) {
      files.push_back({NotNull(asset.source, "an asset's source"),
                       NotNull(asset.filename, "an asset's filename")});
    }
    WriteSavedModel(NotNull(directory, "the directory"),
                    BytesOf(meta_graph_def, "the MetaGraphDef"), ItemsOf(items, num_items), files);
  });
}

void TN_SessionSave(TF_Session* session, const char* directory, TF_Status* status) {
  Guard(status, [&] {
    NotNull(session, "the session");
    SaveAgain(*session->impl, session->signatures.model, NotNull(directory, "the directory"));
  });
}

void TN_SessionRestore(TF_Session* session, const char* prefix, TF_Status* status) {
  Guard(status, [&] {
    NotNull(session, "the session");
    RestoreAgain(*session->impl, session->signatures.model, NotNull(prefix, "the prefix"));
  });
}
