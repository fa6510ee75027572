#include "core/ops/contraction/einsum_equation.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"

namespace tenon {
namespace {

EinsumEquation::Term ParseTerm(std::string_view text) {
  const size_t dots = text.find("...");
  EinsumEquation::Term term;
  term.before = text.substr(0, dots);
  term.has_ellipsis = dots != std::string_view::npos;
  if (term.has_ellipsis) term.after = text.substr(dots + 3);
  Require((term.before + term.after).find('.') == std::string::npos, "the term '", text,
          "' may have periods only as one ellipsis");
  Require(term.num_labels() <= kMaxRank, "a term has ", term.num_labels(),
          " labels, but the limit is ", kMaxRank);
  return term;
}

// Collects one loop axis per label, and per dimension under the ellipsis.
class AxisCollector {
 public:
  void Add(const EinsumEquation::Term& term, const Shape& shape, int tensor) {
    const Shape strides = BroadcastingStrides(shape);
    const int before = static_cast<int>(term.before.size());
    const int after = shape.rank() - static_cast<int>(term.after.size());
    for (int i = 0; i < shape.rank(); ++i) {
      // Unlabelled dimensions broadcast from the right, so they are numbered from there.
      int key = i - after;
      if (i < before) key = static_cast<uint8_t>(term.before[i]);
      if (i >= after) key = static_cast<uint8_t>(term.after[i - after]);
      const size_t position = std::ranges::find(keys_, key) - keys_.begin();
      if (position == keys_.size()) {
        keys_.push_back(key);
        axes_.emplace_back();
      }
      if (shape[i] != 1) axes_[position].size = shape[i];
      // A repeated label walks along a diagonal.
      axes_[position].strides[tensor] += strides[i];
    }
  }

  std::vector<LoopAxis> Take() { return std::move(axes_); }

 private:
  std::vector<int> keys_;
  std::vector<LoopAxis> axes_;
};

}  // namespace

EinsumEquation::EinsumEquation(std::string_view text) : text_(text) {
  const size_t arrow = text.find("->");
  Require(arrow != std::string_view::npos && text.rfind("->") == arrow, "the equation '", text,
          "' must have exactly one '->'");
  const std::string_view left = text.substr(0, arrow);
  const size_t comma = left.find(',');
  Require(left.rfind(',') == comma, "the equation '", text, "' must have one or two inputs");
  inputs_.push_back(ParseTerm(left.substr(0, comma)));
  if (comma != std::string_view::npos) inputs_.push_back(ParseTerm(left.substr(comma + 1)));
  output_ = ParseTerm(text.substr(arrow + 2));
  for (const char label : output_.before + output_.after) {
    Require(label != ',' && left.find(label) != std::string_view::npos, "the output of '", text,
            "' has the label '", label, "', which no input has");
  }
}

Shape EinsumEquation::OutputShape(std::span<const Shape> shapes) const {
  Require(shapes.size() == inputs_.size(), "the equation '", text_, "' takes ", inputs_.size(),
          " inputs, but there are ", shapes.size());
  std::array<Dim, 256> sizes;
  sizes.fill(kUnknownDim);
  Shape batch;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Term& term = inputs_[i];
    const Shape& shape = shapes[i];
    if (!shape.has_rank()) {
      if (term.has_ellipsis) batch = Shape::UnknownRank();
      continue;
    }
    const int unlabelled = shape.rank() - term.num_labels();
    Require(term.has_ellipsis ? unlabelled >= 0 : unlabelled == 0, "input ", i, " of '", text_,
            "' must have rank ", term.num_labels(), term.has_ellipsis ? " or more" : "",
            ", but has shape ", shape);
    const auto record = [&](const std::string& labels, int axis) {
      for (const char label : labels) {
        Dim& size = sizes[static_cast<uint8_t>(label)];
        const Dim found = shape[axis++];
        Require(size == found || size == kUnknownDim || found == kUnknownDim, "the label '", label,
                "' of '", text_, "' stands for both ", size, " and ", found);
        size = std::max(size, found);
      }
    };
    const int first = static_cast<int>(term.before.size());
    record(term.before, 0);
    record(term.after, first + unlabelled);
    batch = BroadcastShapes(batch, shape.Sub(first, first + unlabelled));
  }
  Require(output_.has_ellipsis || batch.rank() <= 0, "the inputs of '", text_,
          "' have the unlabelled dimensions ", batch, ", but the output has no ellipsis");
  Shape output;
  for (const char label : output_.before) output.Append(sizes[static_cast<uint8_t>(label)]);
  if (output_.has_ellipsis) output = Concat(output, batch);
  for (const char label : output_.after) output.Append(sizes[static_cast<uint8_t>(label)]);
  return output;
}

std::vector<LoopAxis> EinsumEquation::LoopAxes(std::span<const Shape> shapes,
                                               const Shape& output) const {
  AxisCollector collector;
  for (int i = 0; i < std::ssize(shapes); ++i) collector.Add(inputs_[i], shapes[i], i);
  collector.Add(output_, output, LoopAxis::kOut);
  return collector.Take();
}

}  // namespace tenon
