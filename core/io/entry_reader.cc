#include "core/io/entry_reader.h"

#include <algorithm>
#include <cstring>

#include "core/base/file_kind.h"
#include "core/io/bundle_format.h"
#include "core/io/crc32c.h"

namespace tenon {
namespace {

constexpr int64_t kBufferBytes = 64 << 10;

}  // namespace

void EntryReader::Place::Verify(uint32_t actual_crc) const {
  if (MaskCrc32c(actual_crc) == masked_crc) return;
  FailIfForeign(*file, Code::kDataLoss);
  Fail(Code::kDataLoss, "'", file->path(), "' is damaged: the checksum of '", name, "' (", size,
       " bytes at offset ", offset, ") is ", MaskCrc32c(actual_crc), ", but should be ",
       masked_crc);
}

void EntryReader::Cursor::Read(char* to, uint64_t bytes) {
  if (bytes > left()) {
    Fail(Code::kDataLoss, "a record needs ", bytes, " bytes, but only ", left(), " remain");
  }
  while (bytes > 0) {
    if (used_ == buffer_.size()) {
      if (bytes >= kBufferBytes) {
        file_->ReadAt(next_, bytes, to);
        next_ += static_cast<int64_t>(bytes);
        return;
      }
      buffer_.resize(std::min(kBufferBytes, end_ - next_));
      file_->ReadAt(next_, buffer_.size(), buffer_.data());
      next_ += std::ssize(buffer_);
      used_ = 0;
    }
    const size_t count = std::min<size_t>(bytes, buffer_.size() - used_);
    std::memcpy(to, buffer_.data() + used_, count);
    used_ += count;
    to += count;
    bytes -= count;
  }
}

uint64_t EntryReader::Cursor::Varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    char byte = 0;
    Read(&byte, 1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if ((byte & 0x80) == 0) return value;
  }
  Fail(Code::kDataLoss, "an integer is longer than 64 bits");
}

EntryReader::EntryReader(Place place)
    : place_(std::move(place)),
      rows_left_(place_.shape.is_scalar() ? 1 : place_.shape[0]),
      lengths_(*place_.file, place_.offset, place_.offset + place_.size),
      contents_(lengths_) {
  try {
    if (dtype() == DType::kString) CheckLengths();
  } catch (Error& error) {
    FailIfForeign(*place_.file, error.code());
    error.AddContext(Damaged());
    throw;
  }
  if (rows_left_ == 0) place_.Verify(crc_);
}

// Leaves `contents_` at the first string. Afterwards, no length can ask for too much memory.
void EntryReader::CheckLengths() {
  uint64_t total = 0;
  bool overflows = false;
  for (int64_t left = shape().num_elements(); left > 0; --left) {
    const uint64_t length = contents_.Varint();
    overflows |= __builtin_add_overflow(total, length, &total);
    crc_ = AddLengthToCrc(length, crc_);
  }
  uint32_t stored = 0;
  contents_.Read(reinterpret_cast<char*>(&stored), sizeof(stored));
  if (stored != MaskCrc32c(crc_)) {
    Fail(Code::kDataLoss, "the checksum of the strings' lengths does not match");
  }
  if (overflows || total != contents_.left()) {
    Fail(Code::kDataLoss, "the strings' lengths do not add up to ", contents_.left(), " bytes");
  }
  crc_ = Crc32c({reinterpret_cast<const char*>(&stored), sizeof(stored)}, crc_);
}

std::string EntryReader::Damaged() const {
  return StrCat("'", place_.file->path(), "' is damaged at '", place_.name, "'");
}

Tensor EntryReader::Next(int64_t max_rows) {
  const int64_t rows = std::clamp<int64_t>(max_rows, 0, rows_left_);
  Tensor chunk(dtype(), Concat({rows}, shape().Sub(1)));
  const auto read = [&](char* to, size_t bytes) {
    contents_.Read(to, bytes);
    crc_ = Crc32c({to, bytes}, crc_);
  };
  if (dtype() == DType::kString) {
    for (TString& text : chunk.values<TString>()) {
      const uint64_t length = lengths_.Varint();
      read(text.Reset(length), length);
    }
  } else {
    read(chunk.data<char>(), chunk.bytes());
  }
  if (dtype() == DType::kBool) {
    for (uint8_t& flag : chunk.values<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  rows_left_ -= rows;
  if (rows_left_ == 0) place_.Verify(crc_);
  return chunk;
}

}  // namespace tenon
