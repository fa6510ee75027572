#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/shape.h"
#include "core/ops/contraction/strided_loops.h"

namespace tenon {

// An equation such as "...ij,jk->...ik". As in TensorFlow, any character but '.' is a label.
class EinsumEquation {
 public:
  // The labels before and after a term's ellipsis. Without one, all come before.
  struct Term {
    std::string before;
    std::string after;
    bool has_ellipsis = false;

    int num_labels() const { return static_cast<int>(before.size() + after.size()); }
  };

  // Throws if it is malformed.
  explicit EinsumEquation(std::string_view text);

  const std::vector<Term>& inputs() const { return inputs_; }
  const Term& output() const { return output_; }

  // Validates the inputs' shapes, which may be partly unknown.
  Shape OutputShape(std::span<const Shape> shapes) const;
  // For fully known shapes, of which `output` is what OutputShape gave.
  std::vector<LoopAxis> LoopAxes(std::span<const Shape> shapes, const Shape& output) const;

 private:
  std::string text_;
  std::vector<Term> inputs_;
  Term output_;
};

}  // namespace tenon
