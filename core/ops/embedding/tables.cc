#include "core/ops/embedding/tables.h"

#include <cstring>

namespace tenon {

embedding::EmbeddingVariable& TableAt(const Step& s, int input, DType dtype) {
  auto& table = s.input(input).object<embedding::EmbeddingVariable>();
  Require(dtype == DType::kInvalid || table.dtype() == dtype, "the table '", table.name(),
          "' holds ", table.dtype(), ", but is used as ", dtype);
  return table;
}

Shape RowShapeOf(const ShapeContext& c, int input) {
  c.InputWithRank(input, 0);
  const std::span<const HandleType> handle = c.InputHandle(input);
  return handle.empty() ? Shape::UnknownRank() : handle[0].shape.Sub(1);
}

void RequireRowPerKey(const embedding::EmbeddingVariable& table, const Tensor& keys,
                      const Tensor& rows, std::string_view what) {
  const Shape expected = Concat(keys.shape(), table.row_shape());
  Require(rows.shape() == expected, what, " must have shape ", expected, ", a row of '",
          table.name(), "' for each key, but has shape ", rows.shape());
}

void FillRows(Tensor& output, const Tensor& row) {
  const size_t total = output.bytes();
  if (total == 0) return;
  std::memcpy(output.data(), row.data(), row.bytes());
  for (size_t done = row.bytes(); done < total; done *= 2) {
    std::memcpy(output.data() + done, output.data(), std::min(done, total - done));
  }
}

}  // namespace tenon
