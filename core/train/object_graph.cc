#include "core/train/object_graph.h"

#include <algorithm>
#include <climits>
#include <unordered_map>

#include "proto/checkpoint.pb.h"

namespace tenon::train {
namespace {

using StoredGraph = proto::TrackableObjectGraph;

constexpr int kAbsent = ObjectLayout::kAbsent;

std::string Escape(std::string_view name) {
  std::string escaped;
  for (const char letter : name) {
    if (letter == '.' || letter == '/') escaped += '.';
    escaped += letter == '/' ? 'S' : letter;
  }
  return escaped;
}

// Checks every number, and returns each object's edges.
std::vector<std::vector<const Objects::Edge*>> EdgesByParent(const Objects& objects) {
  Require(objects.count > 0, "there must be a root object");
  const auto check = [&](int object) {
    Require(object >= 0 && object < objects.count, "object ", object, " is not in [0, ",
            objects.count, ")");
    return object;
  };
  std::vector<std::vector<const Objects::Edge*>> edges(objects.count);
  for (const Objects::Edge& edge : objects.edges) {
    check(edge.child);
    edges[check(edge.parent)].push_back(&edge);
  }
  for (const Objects::Slot& slot : objects.slots) {
    for (const int object : {slot.optimizer, slot.variable, slot.slot}) check(object);
  }
  for (const Objects::Value& value : objects.values) check(value.object);
  return edges;
}

// A node has values if it, or anything that it leads to, has attributes or slots.
void MarkNodesWithValues(StoredGraph& graph) {
  std::vector<std::vector<int>> parents(graph.nodes_size());
  std::vector<int> pending;
  for (int id = 0; id < graph.nodes_size(); ++id) {
    auto& node = *graph.mutable_nodes(id);
    node.mutable_has_checkpoint_values();
    for (const auto& child : node.children()) parents[child.node_id()].push_back(id);
    if (!node.attributes().empty() || !node.slot_variables().empty()) pending.push_back(id);
  }
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    auto& flag = *graph.mutable_nodes(id)->mutable_has_checkpoint_values();
    if (flag.value()) continue;
    flag.set_value(true);
    pending.insert(pending.end(), parents[id].begin(), parents[id].end());
  }
}

StoredGraph Parse(std::string_view bytes) {
  StoredGraph graph;
  if (bytes.size() > INT_MAX ||
      !graph.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    Fail(Code::kDataLoss, "the checkpoint's object graph does not parse");
  }
  return graph;
}

std::vector<int> Match(const Objects& objects, const StoredGraph& graph, int root_id) {
  const auto edges = EdgesByParent(objects);
  std::vector<int> ids(objects.count, kAbsent);
  std::vector<int> queue;
  const auto pair = [&](int object, int id) {
    if (id < 0 || id >= graph.nodes_size()) {
      Fail(Code::kDataLoss, "the checkpoint's object graph has no node ", id);
    }
    if (ids[object] != kAbsent) return;
    ids[object] = id;
    queue.push_back(object);
  };
  pair(0, root_id);
  for (size_t next = 0; next < queue.size(); ++next) {
    const int object = queue[next];
    std::unordered_map<std::string_view, int> children;
    for (const auto& child : graph.nodes(ids[object]).children()) {
      children.emplace(child.local_name(), child.node_id());
    }
    for (const Objects::Edge* edge : edges[object]) {
      if (const auto found = children.find(edge->name); found != children.end()) {
        pair(edge->child, found->second);
      }
    }
  }
  for (const Objects::Slot& slot : objects.slots) {
    if (ids[slot.optimizer] == kAbsent) continue;
    for (const auto& stored : graph.nodes(ids[slot.optimizer]).slot_variables()) {
      if (stored.original_variable_node_id() == ids[slot.variable] &&
          stored.slot_name() == slot.name) {
        pair(slot.slot, stored.slot_variable_node_id());
      }
    }
  }
  return ids;
}

const Tensor& HandleOf(const Objects::Value& value, const std::string& key) {
  Require(value.handle != nullptr, "the value of '", key, "' is NULL");
  return *value.handle;
}

}  // namespace

ObjectLayout LayOut(const Objects& objects) {
  const auto edges = EdgesByParent(objects);
  ObjectLayout layout{.node_ids = std::vector<int>(objects.count, kAbsent)};
  std::vector<int>& ids = layout.node_ids;
  StoredGraph graph;
  std::vector<int> order;
  std::vector<std::string> paths(objects.count);
  const auto add = [&](int object, std::string path) {
    ids[object] = graph.nodes_size();
    graph.add_nodes();
    order.push_back(object);
    paths[object] = std::move(path);
  };

  add(0, "");
  for (size_t next = 0; next < order.size(); ++next) {
    const int parent = order[next];
    for (const Objects::Edge* edge : edges[parent]) {
      if (ids[edge->child] == kAbsent) {
        add(edge->child, StrCat(paths[parent], parent == 0 ? "" : "/", Escape(edge->name)));
      }
      auto& child = *graph.mutable_nodes(ids[parent])->add_children();
      child.set_node_id(ids[edge->child]);
      child.set_local_name(edge->name);
    }
  }

  std::vector<const Objects::Slot*> slots;
  for (const Objects::Slot& slot : objects.slots) {
    if (ids[slot.optimizer] != kAbsent && ids[slot.variable] != kAbsent) slots.push_back(&slot);
  }
  std::ranges::sort(slots, {}, [&](const Objects::Slot* slot) {
    return std::tie(ids[slot->optimizer], slot->name, ids[slot->variable]);
  });
  for (const Objects::Slot* slot : slots) {
    if (ids[slot->slot] == kAbsent) {
      add(slot->slot, StrCat(paths[slot->variable], "/.OPTIMIZER_SLOT/", paths[slot->optimizer],
                             "/", Escape(slot->name)));
    }
    auto& stored = *graph.mutable_nodes(ids[slot->optimizer])->add_slot_variables();
    stored.set_original_variable_node_id(ids[slot->variable]);
    stored.set_slot_name(slot->name);
    stored.set_slot_variable_node_id(ids[slot->slot]);
  }

  for (const Objects::Value& value : objects.values) {
    std::string& key = layout.keys.emplace_back();
    if (ids[value.object] == kAbsent) continue;
    key = StrCat(paths[value.object], "/.ATTRIBUTES/", Escape(value.attribute));
    auto& stored = *graph.mutable_nodes(ids[value.object])->add_attributes();
    stored.set_name(value.attribute);
    stored.set_full_name(value.full_name);
    stored.set_checkpoint_key(key);
  }
  MarkNodesWithValues(graph);
  layout.object_graph = graph.SerializeAsString();
  return layout;
}

std::vector<int> Match(const Objects& objects, std::string_view object_graph, int root_id) {
  return Match(objects, Parse(object_graph), root_id);
}

void SaveObjects(const std::string& prefix, const Objects& objects, const SaveOptions& options) {
  const ObjectLayout layout = LayOut(objects);
  std::vector<TensorToSave> items;
  for (size_t i = 0; i < layout.keys.size(); ++i) {
    const std::string& key = layout.keys[i];
    if (!key.empty()) items.push_back({key, &HandleOf(objects.values[i], key)});
  }
  const Tensor graph = Tensor::String(layout.object_graph);
  items.push_back({kObjectGraphKey, &graph});
  SaveCheckpoint(prefix, items, options);
}

void RestoreObjects(const std::string& prefix, const Objects& objects, bool allow_partial) {
  auto reader = std::make_shared<CheckpointReader>(prefix);
  const StoredGraph graph =
      Parse(reader->Read({kObjectGraphKey, DType::kString}).scalar<TString>());
  const std::vector<int> ids = Match(objects, graph, 0);
  const ObjectLayout layout = LayOut(objects);
  std::vector<RestoreTarget> targets;
  for (size_t i = 0; i < objects.values.size(); ++i) {
    const Objects::Value& value = objects.values[i];
    if (layout.keys[i].empty()) continue;
    const size_t before = targets.size();
    if (const int id = ids[value.object]; id != kAbsent) {
      for (const auto& stored : graph.nodes(id).attributes()) {
        if (stored.name() != value.attribute) continue;
        targets.push_back({stored.checkpoint_key(), HandleOf(value, layout.keys[i])});
      }
    }
    if (targets.size() == before && !allow_partial) {
      Fail(Code::kNotFound, "the checkpoint '", prefix, "' has nothing for '", layout.keys[i], "'");
    }
  }
  PreparedRestore(std::move(reader), targets).Commit();
}

}  // namespace tenon::train
