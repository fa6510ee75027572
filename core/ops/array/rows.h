// Moving and combining whole rows by index: the loops behind gathers, scatters and segment sums.
#pragma once

#include <span>

#include "core/base/tensor.h"

namespace tenon {

// Row i of `to` becomes row `rows[i]` of `from`. Rows have `width` elements. Runs on this thread.
void GatherRows(DType dtype, std::byte* to, const std::byte* from, std::span<const int64_t> rows,
                int64_t width);

// Asks for the start of a row that is about to be read; the hardware follows on from there.
inline void PrefetchRow(const void* row, int64_t bytes) {
  for (int64_t line = 0; line < bytes && line < 256; line += 64) {
    __builtin_prefetch(static_cast<const char*>(row) + line);
  }
}

// Far enough for a row to arrive from memory while the rows before it are handled.
inline constexpr int64_t kPrefetchRowsAhead = 12;

// Where a NaN leaves two values unordered, kMin and kMax keep the old one, as TensorFlow's scatters
// do; kNewMin and kNewMax take the new one, as its segment reductions do.
enum class Combiner : uint8_t { kAssign, kAdd, kSub, kMul, kDiv, kMin, kMax, kNewMin, kNewMax };

// For each i in order, combines the i-th source row into row `to_rows[i]` of `to`, unless that is
// negative. Rows have `width` elements, and indices must already be checked.
struct RowUpdate {
  std::byte* to;
  std::span<const int64_t> to_rows;
  const std::byte* from;
  int64_t width;
  const int64_t* from_rows = nullptr;  // If null, the source rows are consecutive.
};

class RowCombiner {
 public:
  // Throws UNIMPLEMENTED if the dtype lacks the operation.
  RowCombiner(Combiner combiner, DType dtype);

  // An integer divisor must not be zero. Large updates use several threads.
  void Run(const RowUpdate& update) const;

  // Rows are dealt out to threads in groups; a call handles those where `group & mask` is `share`.
  using Loop = void (*)(const RowUpdate& update, DType dtype, int64_t mask, int64_t share);

 private:
  DType dtype_;
  Loop loop_;
};

}  // namespace tenon
