#include "core/cpu/attention.h"

#include "core/cpu/normalize.h"

namespace tenon {
namespace {

constexpr int64_t kBlockFloats = 24 << 10;

}  // namespace

Attention::Attention(const Shape& shape)
    : shape_(shape),
      keys_(MatrixLayout::Packed(shape.scores.depth, shape.scores.columns, shape.scores.depth)),
      values_(MatrixLayout::Packed(shape.mix.depth, shape.mix.columns, shape.mix.depth)),
      block_rows_(
          std::min(std::clamp<int64_t>(kBlockFloats / keys_.columns(), 24, 48), shape.scores.rows)),
      scales_(shape.scale != 1 ? keys_.columns() : 0, shape.scale) {}

int64_t Attention::scratch_size() const {
  return keys_.packed_size() + values_.packed_size() +
         2 * RoundUp(block_rows_ * keys_.columns(), 16);
}

void Attention::Run(const Tensors& tensors, int64_t begin, int64_t end, float* scratch) const {
  const GemmShape& first = shape_.scores;
  const GemmShape& second = shape_.mix;
  const int64_t length = first.columns;
  float* keys = scratch;
  float* values = keys + keys_.packed_size();
  float* scores = values + values_.packed_size();
  float* dense_mask = scores + RoundUp(block_rows_ * length, 16);
  keys_.Pack({tensors.key, first.b_depth_stride, first.b_column_stride}, keys);
  values_.Pack({tensors.value, second.b_depth_stride, second.b_column_stride}, values);
  for (int64_t blocks = DivideRoundingUp(end - begin, block_rows_); blocks > 0; --blocks) {
    const int64_t rows = (end - begin) / blocks;
    Epilogue epilogue = {.scale = scales_.empty() ? nullptr : scales_.data()};
    if (tensors.mask != nullptr) {
      const float* mask = tensors.mask + begin * shape_.mask_row_stride;
      if (shape_.mask_column_stride == 0) {
        CopyMatrix(mask, shape_.mask_row_stride, 0, rows, length, dense_mask, length);
        epilogue.residual = dense_mask;
      } else {
        (shape_.mask_row_stride == 0 ? epilogue.bias : epilogue.residual) = mask;
      }
    }
    MultiplyRows({tensors.query + begin * first.a_row_stride, rows, first.a_row_stride, length},
                 keys_, keys, {0, keys_.panels()}, {scores, epilogue});
    SoftmaxRows(scores, scores, rows, length);
    MultiplyRows({scores, rows, length, second.out_row_stride}, values_, values,
                 {0, values_.panels()}, {tensors.out + begin * second.out_row_stride});
    begin += rows;
  }
}

}  // namespace tenon
