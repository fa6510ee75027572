// The serial core of every matrix product and convolution: some rows times a right operand.
#pragma once

#include <cstdint>

#include "core/base/function_ref.h"
#include "core/cpu/epilogue.h"
#include "core/cpu/packing.h"

namespace tenon {

// Rows of a left operand, given by address, and where their results go. A row is in `segments`
// contiguous pieces, as the patch that a convolution reads is.
struct RowBlock {
  int64_t rows;
  int64_t segments;
  int64_t segment_depth;
  // Segment s of row r starts at `starts[s * rows + r] + shift`.
  const float* const* starts;
  int64_t shift = 0;
  // Increasing, by at least the width of the output.
  const int64_t* out_offsets;
};

struct BlockOutput {
  float* data;
  Epilogue epilogue = {};
  // Whether the product starts from what the output holds, instead of from zero.
  bool accumulate = false;
};

struct PanelRange {
  int64_t begin;
  int64_t end;
};

// Computes the output columns of some panels. `next` is where the caller's next call will start to
// read its right operand, which is then prefetched; it may be null.
void MultiplyBlock(const RowBlock& block, const MatrixLayout& layout, const float* right,
                   PanelRange panels, const BlockOutput& out, const float* next = nullptr);

// The same for rows in one piece that are evenly spaced, as their results are. Any number will do.
struct EvenRows {
  const float* data;
  int64_t rows;
  int64_t stride;
  int64_t out_stride;
};
void MultiplyRows(const EvenRows& left, const MatrixLayout& layout, const float* right,
                  PanelRange panels, const BlockOutput& out, const float* next = nullptr);

// Applies an activation that is no clamp to `width` channels of each of a block's output rows.
void ActivateRows(const RowBlock& block, const Activation& activation, float* out, int64_t width);

// Cuts a product into tasks: row blocks that fit in cache, and enough for the threads at hand.
// The results do not depend on the cuts.
class ProductSplit {
 public:
  static constexpr int64_t kMaxRows = 192;

  struct Task {
    int64_t first_row;
    int64_t rows;
    PanelRange panels;
  };

  // `repeats` is how many such products each task runs.
  ProductSplit(int64_t rows, const MatrixLayout& layout, int64_t repeats = 1);
  // No task has more.
  static int64_t MaxRows(const MatrixLayout& layout);

  // Calls `run(task, worker)` for each task, in parallel if that pays.
  void Run(FunctionRef<void(const Task&, int)> run) const;

 private:
  Task TaskAt(int64_t index) const;

  int64_t rows_;
  int64_t panels_;
  int64_t row_blocks_;
  int64_t column_blocks_ = 1;
  bool is_parallel_ = false;
  bool by_rows_ = true;  // Whether neighbouring tasks, which one thread takes, share their rows.
};

}  // namespace tenon
