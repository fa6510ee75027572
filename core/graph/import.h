#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"

namespace tenon {

class Confinement;

namespace proto {
class GraphDef;
}

// The options of TF_ImportGraphDefOptions. Names are those in the GraphDef.
struct ImportOptions {
  std::string prefix;
  std::string default_device;
  bool uniquify_names = false;
  bool uniquify_prefix = false;
  // Refuses a GraphDef that is meant for a later reader, or whose static shapes do not fit.
  bool validate = false;
  // Refuses a node that is colocated with one that the GraphDef lacks.
  bool validate_colocation = false;
  // An input that the GraphDef lacks may name a node that the graph already has.
  bool may_read_existing = false;
  // From "name:index", or "^name" for a control input, to what replaces it in the graph.
  std::map<std::string, Output> input_map;
  std::vector<Node*> control_dependencies;
  std::vector<std::string> return_outputs;
  std::vector<std::string> return_nodes;
  // Unless it is null, it holds for the nodes and functions.
  std::shared_ptr<Confinement> confinement;
};

struct ImportResults {
  std::vector<Output> outputs;
  std::vector<Node*> nodes;
  // Keys of `input_map` that name nothing in the GraphDef.
  std::vector<std::string> missing_inputs;
};

// Adds the nodes and functions to `graph`, whose lock it takes. Ops that we lack are imported too,
// and fail only the runs that need them. On failure the graph is left as it was.
ImportResults ImportGraphDef(const proto::GraphDef& def, const ImportOptions& options,
                             Graph& graph);
ImportResults ImportSerializedGraphDef(std::string_view bytes, const ImportOptions& options,
                                       Graph& graph);

}  // namespace tenon
