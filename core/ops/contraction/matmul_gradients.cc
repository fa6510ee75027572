// Matrix products and Einsum.
#include <string>

#include "core/ops/contraction/einsum_equation.h"
#include "core/ops/gradient_tools.h"

namespace tenon::autodiff {
namespace {

// The gradient of one factor of a product whose factors may be flipped: transposed, or adjoined.
// `multiply(a, b, flip_a, flip_b)` is such a product.
template <typename Multiply>
Value FactorGradient(int factor, bool flip_a, bool flip_b, const Value& dy, const Value& other,
                     const Multiply& multiply) {
  if (factor == 0) {
    return flip_a ? multiply(other, dy, flip_b, true) : multiply(dy, other, false, !flip_b);
  }
  return flip_b ? multiply(dy, other, true, flip_a) : multiply(other, dy, !flip_a, false);
}

Value PlainProduct(const Value& a, const Value& b, bool transpose_a, bool transpose_b) {
  return Op("MatMul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

Value BatchProduct(const Value& a, const Value& b, bool adjoin_a, bool adjoin_b) {
  return Op("BatchMatMulV2", {a, b}, {{"adj_x", adjoin_a}, {"adj_y", adjoin_b}});
}

// Also SparseMatMul, whose factors may be narrower than its product.
void Plain(GradContext& g) {
  const bool flip_a = g.attrs().Bool("transpose_a");
  const bool flip_b = g.attrs().Bool("transpose_b");
  for (const int i : {0, 1}) {
    if (!g.Needs(i)) continue;
    const Value other = Cast(Conj(g.x(1 - i)), g.output_dtype(0));
    g.Set(i, Cast(FactorGradient(i, flip_a, flip_b, g.dy(), other, PlainProduct), g.dtype(i)));
  }
}

void Batched(GradContext& g) {
  const bool flip_a = g.attrs().Bool("adj_x");
  const bool flip_b = g.attrs().Bool("adj_y");
  for (const int i : {0, 1}) {
    if (!g.Needs(i)) continue;
    Value other = Cast(g.x(1 - i), g.output_dtype(0));
    Value dy = g.dy();
    // For one matrix under a whole batch, one product also sums over the batch.
    if (i == 1 && !flip_a && g.x(1).rank() == 2 && other.rank() > 2 && other.shape().dim(-1) > 0 &&
        g.y().shape().dim(-1) > 0) {
      other = Reshape(other, Ints{-1, other.shape().dim(-1)});
      dy = Reshape(dy, Ints{-1, g.y().shape().dim(-1)});
    }
    const Value gradient = FactorGradient(i, flip_a, flip_b, dy, other, BatchProduct);
    const bool may_broadcast = g.op_name() != "BatchMatMul" && other.rank() != 2;
    g.Set(i, Cast(may_broadcast ? Unbroadcast(gradient, g.x(i)) : gradient, g.dtype(i)));
  }
}

using Term = EinsumEquation::Term;

std::string TextOf(const Term& term, std::string_view ellipsis = "...") {
  return StrCat(term.before, term.has_ellipsis ? ellipsis : "", term.after);
}

Value Einsum(const Values& operands, std::string equation) {
  return Op("Einsum", {operands}, {{"equation", std::move(equation)}});
}

// `count` labels that `equation` does not use, or fewer if the letters run out.
std::string UnusedLabels(std::string_view equation, int count) {
  std::string labels;
  for (const char letter :
       std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")) {
    if (std::ssize(labels) < count && equation.find(letter) == equation.npos) labels += letter;
  }
  return labels;
}

// An input's gradient is the contraction of the output's gradient with the other input.
Value EinsumGradient(GradContext& g, const EinsumEquation& equation, int input) {
  const Term& output = equation.output();
  Term own = equation.inputs()[input];
  Term other = g.num_inputs() == 2 ? equation.inputs()[1 - input] : Term{};
  // An ellipsis that the output lacks stands for no axis.
  if (!output.has_ellipsis) own.has_ellipsis = other.has_ellipsis = false;

  // Labels that only this input has were summed out. They come back at the end.
  Term partial = own;
  const std::string shared = TextOf(output, "") + TextOf(other, "");
  const auto is_summed = [&](char label) { return shared.find(label) == shared.npos; };
  const size_t summed =
      std::erase_if(partial.before, is_summed) + std::erase_if(partial.after, is_summed);

  // An ellipsis that this input lacks must be summed over, which takes labels for its axes.
  std::string ellipsis = "...";
  bool is_broadcast = other.has_ellipsis;
  if (!own.has_ellipsis && (!other.has_ellipsis || g.y().rank() >= 0)) {
    const int count = other.has_ellipsis ? g.y().rank() - output.num_labels() : 0;
    const std::string labels = UnusedLabels(g.attrs().String("equation"), count);
    is_broadcast = std::ssize(labels) != count;
    if (!is_broadcast) ellipsis = labels;
  }

  Values operands = {g.dy()};
  std::string sources = TextOf(output, ellipsis);
  if (g.num_inputs() == 2) {
    operands.push_back(Conj(g.x(1 - input)));
    sources += "," + TextOf(other, ellipsis);
  }
  // With the ellipsis in front, summing over what was broadcast is as for any other op.
  const std::string target = is_broadcast ? "..." + TextOf(partial, "") : TextOf(partial);
  Value gradient = Einsum(operands, StrCat(sources, "->", target));
  const Value& x = g.x(input);
  const bool is_rearranged =
      summed > 0 || (is_broadcast && own.has_ellipsis && !own.before.empty());
  if (!is_rearranged) return is_broadcast ? Unbroadcast(gradient, x) : gradient;

  const Value ones = OnesLike(x);
  const std::string remaining = is_broadcast && !own.has_ellipsis ? TextOf(partial) : target;
  if (is_broadcast) {
    gradient = Unbroadcast(gradient, Einsum({ones}, StrCat(TextOf(own), "->", remaining)));
  }
  return Einsum({gradient, ones}, StrCat(remaining, ",", TextOf(own), "->", TextOf(own)));
}

void EinsumRule(GradContext& g) {
  const EinsumEquation equation(g.attrs().String("equation"));
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (g.Needs(i)) g.Set(i, EinsumGradient(g, equation, i));
  }
}

constexpr GradientRule kRules[] = {
    {"MatMul", Plain, kAllX},          {"SparseMatMul", Plain, kAllX},
    {"BatchMatMul", Batched, kAllX},   {"BatchMatMulV2", Batched, kAllX},
    {"BatchMatMulV3", Batched, kAllX}, {"Einsum", EinsumRule, kAllX},
};

}  // namespace

GradientList MatmulGradients() { return kRules; }

}  // namespace tenon::autodiff
