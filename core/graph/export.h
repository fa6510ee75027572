// Writing graphs and functions as TensorFlow's messages.
#pragma once

#include <string>

#include "core/graph/graph.h"

namespace tenon {

namespace proto {
class GraphDef;
}

struct ExportOptions {
  // Records static shapes in "_output_shapes" and "_input_shapes", as a SavedModel has them.
  bool add_shapes = false;
};

// The caller holds the graph's lock.
void ExportGraphDef(const Graph& graph, const ExportOptions& options, proto::GraphDef& message);

// These throw RESOURCE_EXHAUSTED past Protobuf's limit of 2 GiB. The first takes the graph's lock.
std::string SerializeGraph(const Graph& graph, const ExportOptions& options = {});
std::string SerializeFunction(const Function& function);

// The GraphDef in text format. It takes the graph's lock.
std::string GraphAsText(const Graph& graph);

}  // namespace tenon
