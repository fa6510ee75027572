#include "core/cpu/row_block.h"

#include "core/base/parallel.h"
#include "core/cpu/tiles.h"

namespace tenon {
namespace {

// The floats of a left operand that a block keeps in the second-level cache.
constexpr int64_t kBlockFloats = 48 << 10;
// Rows that hide the fetching of the right operand from memory, and from the last cache level.
constexpr int64_t kAmpleRows = 48;
constexpr int64_t kMinSharedRows = 16;
// Vector multiply-adds that take about as long as handing a task to another thread, twice over.
constexpr double kMinTaskWork = 16'000;

}  // namespace

void MultiplyBlock(const RowBlock& block, const MatrixLayout& layout, const float* right,
                   PanelRange panels, const BlockOutput& out, const float* next) {
  const int64_t begin = layout.FirstColumn(panels.begin);
  const int64_t end = layout.FirstColumn(panels.end);
  if (layout.kind() == MatrixLayout::Kind::kColumns) {
    MultiplyByDots(block, right, layout.stride(), begin, end, out);
  } else {
    MultiplyByTiles(block, layout, right, panels, out, next);
  }
  if (out.epilogue.needs_second_pass()) {
    ActivateRows(block, out.epilogue.activation, out.data + begin, end - begin);
  }
}

void MultiplyRows(const EvenRows& left, const MatrixLayout& layout, const float* right,
                  PanelRange panels, const BlockOutput& out, const float* next) {
  const float* starts[ProductSplit::kMaxRows];
  int64_t out_offsets[ProductSplit::kMaxRows];
  for (int64_t first = 0; first < left.rows;) {
    // Halving the last two blocks leaves neither with very few rows.
    int64_t rows = left.rows - first;
    if (rows > ProductSplit::kMaxRows) rows = std::min(rows / 2, ProductSplit::kMaxRows);
    for (int64_t r = 0; r < rows; ++r, ++first) {
      starts[r] = left.data + first * left.stride;
      out_offsets[r] = first * left.out_stride;
    }
    MultiplyBlock({rows, 1, layout.depth(), starts, 0, out_offsets}, layout, right, panels, out,
                  next);
  }
}

void ActivateRows(const RowBlock& block, const Activation& activation, float* out, int64_t width) {
  const int64_t* offsets = block.out_offsets;
  for (int64_t r = 0; r < block.rows;) {
    float* start = out + offsets[r];
    int64_t count = width;
    for (++r; r < block.rows && offsets[r] == offsets[r - 1] + width; ++r) count += width;
    ApplyActivation(activation, start, start, count);
  }
}

int64_t ProductSplit::MaxRows(const MatrixLayout& layout) {
  const int64_t depth = std::clamp<int64_t>(layout.depth(), 1, kMaxPassDepth);
  return std::min(kBlockFloats / depth * 4 / 3, kMaxRows);
}

ProductSplit::ProductSplit(int64_t rows, const MatrixLayout& layout, int64_t repeats)
    : rows_(rows), panels_(layout.panels()), row_blocks_(DivideRoundingUp(rows, MaxRows(layout))) {
  const int64_t threads = ThreadLimit();
  if (threads == 1) return;
  // One or two rows are bound by loads, and the epilogue costs as much as a little more depth.
  const double work = static_cast<double>(std::max<int64_t>(rows, 4)) *
                      static_cast<double>(DivideRoundingUp(layout.columns(), VectorLanes())) *
                      static_cast<double>((layout.depth() + 8) * repeats);
  const auto affordable = static_cast<int64_t>(std::min(work / kMinTaskWork, 1e6));
  if (affordable < 2) return;
  is_parallel_ = true;
  // Spare tasks let a thread that is ahead help one that is behind.
  const int64_t wanted = affordable >= 32 * threads ? 4 * threads : std::min(affordable, threads);
  const int64_t most_row_blocks = std::max(rows / kMinSharedRows, row_blocks_);
  // Threads that keep to their own rows find the last layer's results in their own caches. But each
  // then reads all of the weights, which takes enough rows to make up for.
  if (rows >= std::min(layout.columns(), kAmpleRows * threads) || panels_ < threads) {
    const int64_t ample_blocks = std::min(wanted, rows / kAmpleRows / threads * threads);
    row_blocks_ = std::min(RoundUp(std::max(row_blocks_, ample_blocks), threads), most_row_blocks);
    if (row_blocks_ >= threads) {
      column_blocks_ = std::clamp<int64_t>(panels_ / 16, 1, DivideRoundingUp(wanted, row_blocks_));
      return;
    }
  }
  by_rows_ = false;
  column_blocks_ = std::min(RoundUp(DivideRoundingUp(wanted, row_blocks_), threads), panels_);
  // Few panels cannot be shared evenly, but pieces of them can.
  if (panels_ % threads != 0 && panels_ < 8 * threads) {
    row_blocks_ = std::min(RoundUp(row_blocks_, threads), most_row_blocks);
  }
}

void ProductSplit::Run(FunctionRef<void(const Task&, int)> run) const {
  const int64_t tasks = row_blocks_ * column_blocks_;
  if (tasks == 1) return run({0, rows_, {0, panels_}}, 0);
  if (is_parallel_)
    return ParallelTasks(tasks, [&](int64_t i, int worker) { run(TaskAt(i), worker); });
  for (int64_t i = 0; i < tasks; ++i) run(TaskAt(i), 0);
}

ProductSplit::Task ProductSplit::TaskAt(int64_t index) const {
  const int64_t column = by_rows_ ? index % column_blocks_ : index / row_blocks_;
  const int64_t row = by_rows_ ? index / column_blocks_ : index % row_blocks_;
  const int64_t each = rows_ / row_blocks_;
  const int64_t extra = rows_ % row_blocks_;
  return {row * each + std::min(row, extra),
          each + (row < extra ? 1 : 0),
          {panels_ * column / column_blocks_, panels_ * (column + 1) / column_blocks_}};
}

}  // namespace tenon
