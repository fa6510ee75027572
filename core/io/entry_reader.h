#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/file.h"
#include "core/base/tensor.h"

namespace tenon {

// Reads one entry of a bundle from start to end, a few rows at a time. The call that reads the last
// row verifies the checksum and throws DATA_LOSS, so earlier rows are on trust until then. Any
// number may be read side by side. It must not outlive its BundleReader.
class EntryReader {
 public:
  struct Place {
    // Throws DATA_LOSS unless this is the stored checksum.
    void Verify(uint32_t actual_crc) const;

    std::string name;
    DType dtype;
    Shape shape;
    const File* file;
    int64_t offset;
    int64_t size;
    uint32_t masked_crc;
  };

  explicit EntryReader(Place place);

  DType dtype() const { return place_.dtype; }
  const Shape& shape() const { return place_.shape; }
  // Along the first dimension. A scalar has one row.
  int64_t rows_left() const { return rows_left_; }
  // The next `max_rows` rows, or those that are left: [rows, ...].
  Tensor Next(int64_t max_rows);

 private:
  // Buffers a range of the file.
  class Cursor {
   public:
    Cursor(const File& file, int64_t begin, int64_t end) : file_(&file), next_(begin), end_(end) {}

    int64_t left() const { return end_ - next_ + static_cast<int64_t>(buffer_.size() - used_); }
    void Read(char* to, uint64_t bytes);
    uint64_t Varint();

   private:
    const File* file_;
    int64_t next_;
    int64_t end_;
    std::string buffer_;
    size_t used_ = 0;
  };

  void CheckLengths();
  std::string Damaged() const;

  Place place_;
  int64_t rows_left_;
  Cursor lengths_;
  Cursor contents_;
  uint32_t crc_ = 0;
};

}  // namespace tenon
