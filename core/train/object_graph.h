// How object checkpoints number objects, name their keys, and find them again.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/io/saveable.h"

namespace tenon::train {

inline constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

// A caller's objects, numbered as it likes, with the root as 0.
struct Objects {
  struct Edge {
    int parent;
    std::string name;
    int child;
  };
  struct Slot {
    int optimizer;
    int variable;
    std::string name;
    int slot;
  };
  struct Value {
    int object;
    std::string attribute;
    std::string full_name = {};
    const Tensor* handle = nullptr;
  };

  int count = 0;
  std::vector<Edge> edges;
  std::vector<Slot> slots;
  std::vector<Value> values;
};

struct ObjectLayout {
  static constexpr int kAbsent = -1;

  std::vector<int> node_ids;      // For each object.
  std::vector<std::string> keys;  // For each value; empty if it cannot be reached.
  std::string object_graph;       // A serialised TrackableObjectGraph.
};

ObjectLayout LayOut(const Objects& objects);

// Each object's node in the stored graph, or kAbsent, given that the root's is `root_id`.
std::vector<int> Match(const Objects& objects, std::string_view object_graph, int root_id);

void SaveObjects(const std::string& prefix, const Objects& objects, const SaveOptions& options);
void RestoreObjects(const std::string& prefix, const Objects& objects, bool allow_partial);

}  // namespace tenon::train
