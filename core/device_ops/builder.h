// What an op's lowering uses to describe itself as device commands.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/device/stream.h"
#include "core/ops/array/strided_copy.h"

namespace tenon::device {

// Hands the step to the op's CPU kernel. That is also how bad input gets the CPU's own error.
struct Declined {};

inline void Accept(bool condition) {
  if (!condition) throw Declined();
}

// Some elements of one of a recipe's buffers.
struct Array : StridedView {
  static constexpr int kNoBuffer = -1;

  // Stands for a null pointer.
  Array() : StridedView(Shape()) {}
  Array(int buffer, DType dtype, const Shape& shape)
      : StridedView(shape), buffer(buffer), dtype(dtype) {}

  explicit operator bool() const { return buffer != kNoBuffer; }
  int rank() const { return lengths.rank(); }
  int64_t size() const { return lengths.num_elements(); }
  bool is_dense() const;

  // These two need a dense array.
  Array Reshaped(const Shape& shape) const;
  Array Viewed(const StridedView& view) const;
  Array Narrowed(int axis, int64_t begin, int64_t length) const;
  Array Permuted(const std::vector<int64_t>& order) const;

  int buffer = kNoBuffer;
  DType dtype = DType::kFloat;
};

// A float at each position of some shape, which its arrays broadcast to.
class Expr {
 public:
  struct Node {
    Instruction instruction;
    std::vector<Expr> arguments = {};
    Array array = {};
  };

  Expr(float constant);
  Expr(const Array& array);
  Expr(Function function, std::vector<Expr> arguments, float alpha = 0, float beta = 0);
  // 0, 1, 2, ... along the last axis. Exact up to 2^24.
  static Expr Position(int64_t length);

  const Node& node() const { return *node_; }

 private:
  std::shared_ptr<const Node> node_;
};

Expr operator+(const Expr& x, const Expr& y);
Expr operator-(const Expr& x, const Expr& y);
Expr operator*(const Expr& x, const Expr& y);
Expr operator/(const Expr& x, const Expr& y);
Expr operator<(const Expr& x, const Expr& y);
Expr operator>(const Expr& x, const Expr& y);
Expr Select(const Expr& condition, const Expr& then, const Expr& otherwise);
Expr Call(Function function, const Expr& x);
Expr Call(Function function, const Expr& x, const Expr& y);

// Commands, and the buffers that they need, for inputs of certain shapes.
struct Recipe {
  struct Buffer {
    enum class Kind : uint8_t { kInput, kOutput, kTemporary, kGiven };

    // The index of a given tensor that serves only this recipe.
    static constexpr int kOneOff = -1;

    Kind kind;
    int index;  // Of the input or output.
    DType dtype;
    Shape shape;
    std::shared_ptr<const Tensor> given = nullptr;  // On any device, or on the host.
    std::shared_ptr<Block> block = nullptr;         // The given tensor's, if it is known and lasts.
  };
  struct Patch {
    int command;
    int pointer;
    int buffer;
    int64_t offset_bytes;
  };

  // Each run is declined unless the input's integers are from 0 up to, but not including, `limit`.
  struct IndexLimit {
    int input;
    int64_t limit;
  };

  std::vector<Buffer> buffers;
  Batch batch;
  std::vector<Patch> patches;
  std::vector<IndexLimit> index_limits;
  bool is_reusable = true;  // False if it depends on more than shapes and value inputs.
};

class Builder : public OpContext {
 public:
  using Assignment = std::pair<Array, Expr>;

  // In `inputs`, variables are replaced by their values.
  Builder(const TypedOp& op, const BindContext::Node& node, std::span<const Tensor* const> inputs,
          std::span<const Shape> output_shapes, Stream& stream);

  const Shape& shape(int input) const { return inputs_[input]->shape(); }
  const Shape& output_shape(int output) const { return output_shapes_[output]; }
  bool is_variable(int input) const { return op_.inputs[input].carried() == DType::kResource; }
  // The input if it never changes, and otherwise null.
  const Tensor* constant(int input) const {
    return node_.constants.empty() ? nullptr : node_.constants[input];
  }
  // The input's elements, for the lowering itself to read.
  Tensor Host(int input);
  std::vector<int64_t> Ints(int input) { return Host(input).ToInts(); }

  Array In(int input);
  // The same, except that a constant scalar becomes part of the program.
  Expr Value(int input);
  // The same for int32 or int64 indices, which are checked on each run.
  Array Indices(int input, int64_t limit);
  Array Out(int output) { return Out(output, output_shape(output)); }
  Array Out(int output, const Shape& shape);
  // The same for a kernel that makes its outputs from what the commands give.
  Array Result(int number, DType dtype, const Shape& shape);
  Array Temporary(DType dtype, const Shape& shape);
  Array Given(Tensor tensor);
  // What `make` derives from a constant, uploaded once for all kernels that ask for that `layout`.
  Array Derived(const Tensor& source, const std::string& layout, FunctionRef<Tensor()> make);

  // As one command, which reads before it writes. The targets have one shape.
  void StoreTogether(std::span<const Assignment> assignments);
  void Store(const Array& target, const Expr& value);
  // For independent copies, of which several can share a command.
  void CopyAll(std::span<const Assignment> copies);
  // The array itself if it is dense and of that dtype.
  Array Dense(const Array& array, DType dtype);
  Array Dense(const Array& array) { return Dense(array, array.dtype); }
  // Combines `value`, of `shape`, over the axes whose bits are set. `target` is dense.
  void Combine(const Array& target, Combiner combiner, const Expr& value, const Shape& shape,
               const std::vector<bool>& axes, float divisor = 1);
  // Completes and emits `work`. Each target is all but the first step of a buffer, and `state` all
  // but the last step of one of those.
  void Recur(Recurrence work, std::span<const Assignment> cell, const Array& state,
             const Array& weights, const Array& product);
  // Declines if an array is empty.
  void Emit(Work work, const std::vector<Array>& pointers);

  Recipe Finish() { return std::move(recipe_); }

 private:
  Array AddBuffer(Recipe::Buffer buffer);

  const BindContext::Node& node_;
  std::span<const Tensor* const> inputs_;
  std::span<const Shape> output_shapes_;
  Stream& stream_;
  std::vector<Array> input_arrays_;
  Recipe recipe_;
};

}  // namespace tenon::device
