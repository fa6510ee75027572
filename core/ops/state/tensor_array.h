#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/tensor.h"
#include "core/ops/state/charged_vector.h"

namespace tenon {

// The write-once array of version 1 loops. Only its handles own it, so it ends with the run.
// Safe to use from many threads.
class TensorArray final : public Object {
 public:
  static constexpr std::string_view kKind = "tensor array";

  struct Options {
    DType dtype;
    Shape element_shape;
    bool may_grow = false;
    bool clear_after_read = true;
    bool identical_shapes = false;
    // Writes to one element add up, and an element that no gradient reached reads as zeros.
    bool is_gradient = false;
  };

  TensorArray(Options options, int64_t size) : options_(std::move(options)), items_(size) {}

  std::string_view kind() const override { return kKind; }
  void RequireDType(DType dtype) const;
  int64_t Size();
  // Adds to what is known of the elements' shape.
  void RefineShape(const Shape& shape);

  Tensor Read(int64_t index);
  void Write(int64_t index, Tensor value);
  // Writes elements 0, 1, ...; there must be as many pieces as elements.
  void WritePieces(std::vector<Tensor> pieces);
  // All elements; of a gradient, those that the forward array's WritePieces wrote.
  std::vector<Tensor> ReadPieces();

  // The array that collects this one's gradients for the computation `source`. Its elements have
  // the extra leading dimensions `prefix`. This array can no longer grow.
  ObjectRef Gradient(const std::string& source, const Shape& prefix);
  void Close();

 private:
  struct Item {
    Tensor value;  // Once cleared, it keeps its shape for the gradient.
    bool written = false;
    bool read = false;
  };

  std::unique_lock<std::mutex> LockOpen();

  std::mutex mutex_;
  Options options_;
  ChargedVector<Item> items_;
  int64_t num_pieces_ = -1;
  bool closed_ = false;
  bool has_sums_ = false;
  std::map<std::string, ObjectRef> gradients_;
};

}  // namespace tenon
