#include "core/autodiff/dependencies.h"

#include <algorithm>
#include <unordered_map>

#include "core/autodiff/custom_gradients.h"
#include "core/autodiff/function_cache.h"
#include "core/autodiff/graph_gradients.h"

namespace tenon::autodiff {
namespace {

constexpr size_t kMaxFunctionDepth = 100;

class Analysis {
 public:
  explicit Analysis(const Graph& owner) : owner_(owner) {}

  Dependencies OfGraph(std::span<const Output> arguments, std::span<const Output> results) {
    const Bits nothing(arguments.size());
    std::unordered_map<const Node*, Dependencies> known;
    for (size_t i = 0; i < arguments.size(); ++i) {
      known.try_emplace(arguments[i].node, 1, nothing).first->second[0][i] = true;
    }
    const auto bits_of = [&](const Output& output) -> const Bits& {
      const auto found = known.find(output.node);
      const bool carries = found != known.end() && IsDifferentiable(output.dtype());
      return carries ? found->second[output.index] : nothing;
    };
    const auto follows = [](const Node& /*node*/, const Output& input) {
      return IsDifferentiable(input.dtype());
    };
    for (const Node* node : SortedAncestors(results, follows)) {
      if (node->inputs.empty()) continue;
      Dependencies rows;
      for (const Bits& inputs : OfOp(*node->op)) {
        Bits& row = rows.emplace_back(nothing);
        for (size_t i = 0; i < inputs.size(); ++i) {
          if (inputs[i]) Unite(row, bits_of(node->inputs[i]));
        }
      }
      known.emplace(node, std::move(rows));
    }
    Dependencies rows;
    for (const Output& result : results) rows.push_back(bits_of(result));
    return rows;
  }

  Dependencies OfOp(const TypedOp& op) {
    const auto uniform = [&](bool value) {
      return Dependencies(op.outputs.size(), Bits(op.inputs.size(), value));
    };
    if (StopsGradients(op, owner_.ops())) return uniform(false);
    const AttrValue* name = op.attrs.Find(kGradientNameAttr);
    if (op.name == "IdentityN" && name == nullptr) return Iterated(uniform(false));
    if (!IsDirectCall(op) && (!IsFunctionalOp(op.name) || op.name == "SymbolicGradient")) {
      return uniform(true);
    }
    if (name != nullptr && name->kind() == AttrKind::kString && !name->is_list() &&
        FindCustomGradient(name->String()) != nullptr) {
      return uniform(true);
    }

    std::vector<FunctionName> functions = CalledFunctions(op);
    const bool is_loop = !IsDirectCall(op) && op.name.ends_with("While");
    if (is_loop) functions.erase(functions.begin());
    const size_t first = !IsDirectCall(op) && !is_loop && !op.name.ends_with("Call") ? 1 : 0;
    Dependencies rows = uniform(false);
    for (const FunctionName& function : functions) {
      const auto called = OfFunction(function);
      if (called == nullptr || called->size() != rows.size()) return uniform(true);
      for (size_t i = 0; i < rows.size(); ++i) {
        Bits row = (*called)[i];
        row.insert(row.begin(), first, false);
        if (row.size() != rows[i].size()) return uniform(true);
        Unite(rows[i], row);
      }
    }
    return is_loop ? Iterated(std::move(rows)) : rows;
  }

 private:
  // Null if anything may depend on anything.
  std::shared_ptr<const Dependencies> OfFunction(const FunctionName& function) {
    if (owner_.gradients().contains(function.name) || stack_.size() >= kMaxFunctionDepth ||
        std::ranges::count(stack_, function.name) > 0) {
      return nullptr;
    }
    return Cached<Dependencies>(owner_, {&function, 1}, "dependencies", [&] {
      const auto body = Instantiate(owner_, function);
      stack_.push_back(function.name);
      Dependencies rows = OfGraph(body->arguments, body->results);
      stack_.pop_back();
      return rows;
    });
  }

  const Graph& owner_;
  std::vector<std::string> stack_;
};

}  // namespace

Dependencies DependenciesOf(std::span<const Output> arguments, std::span<const Output> results,
                            const Graph& owner) {
  return Analysis(owner).OfGraph(arguments, results);
}

Dependencies DependenciesOf(const TypedOp& op, const Graph& owner) {
  Dependencies rows = Analysis(owner).OfOp(op);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!IsDifferentiable(op.outputs[i].dtype)) rows[i].assign(rows[i].size(), false);
  }
  return rows;
}

Dependencies Iterated(Dependencies body) {
  for (size_t via = 0; via < body.size(); ++via) {
    body[via][via] = true;
    for (Bits& row : body) {
      if (row[via]) Unite(row, body[via]);
    }
  }
  return body;
}

bool Intersect(const Bits& a, const Bits& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] && b[i]) return true;
  }
  return false;
}

void Unite(Bits& bits, const Bits& more) {
  for (size_t i = 0; i < bits.size(); ++i) {
    if (more[i]) bits[i] = true;
  }
}

}  // namespace tenon::autodiff
