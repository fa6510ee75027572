// What importing a GraphDef and instantiating a function have in common.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/limits.h"

namespace tenon {

namespace proto {
class NodeDef;
}

Attrs AttrsOf(const proto::NodeDef& def);

// Adds a node whose op is built in, a function in `library`, or unknown. Unless `mark` is null, the
// node is confined by it. `size` is that of all the nodes imported with this one.
Node* AddImportedNode(Graph& graph, const FunctionLibrary& library, const proto::NodeDef& def,
                      std::string name, Attrs attrs, const AttrValue* mark, GraphSize& size);

// A node's output. A node whose op we lack, and which is still being imported, grows to have it.
Output ImportedOutput(Node* node, int index, GraphSize& size);

// Graph::Connect, which also lets ops that we lack learn their dtypes from their neighbours.
void ConnectImportedNode(Node* node, std::vector<Output> inputs, std::vector<Node*> control_inputs);

// Throws if the nodes from `first_id` on form a cycle that is not a loop.
void RequireAcyclic(const Graph& graph, int first_id);

}  // namespace tenon
