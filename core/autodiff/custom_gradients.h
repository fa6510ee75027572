// Gradients that users supply for nodes, by name, for the whole process. Safe from many threads.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace tenon::autodiff {

struct NodeGradient;

// On a node: names a custom gradient, or an op whose rule to use.
inline constexpr std::string_view kGradientNameAttr = "_gradient_op_type";

// It is called with no graph locked.
using CustomGradient = std::function<void(NodeGradient&)>;

void RegisterGradient(std::string name, CustomGradient gradient);
void UnregisterGradient(std::string_view name);
// Null if there is none.
std::shared_ptr<const CustomGradient> FindCustomGradient(std::string_view name);

}  // namespace tenon::autodiff
