#include "core/io/tensor_slice.h"

#include <algorithm>
#include <charconv>

#include "proto/checkpoint.pb.h"

namespace tenon {
namespace {

// The nonempty parts between separators.
std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

int64_t ParseCount(std::string_view text) {
  int64_t count = -1;
  const char* end = text.data() + text.size();
  Require(std::from_chars(text.data(), end, count).ptr == end && count >= 0, "'", text,
          "' is not a non-negative integer");
  return count;
}

// A code whose bytes sort as the numbers do: two's complement, under a prefix that gives its
// length.
void AppendOrdered(std::string& key, int64_t value) {
  const uint64_t magnitude = value < 0 ? ~value : value;
  int bytes = 1;
  while (bytes < 10 && magnitude >> (7 * bytes - 1) != 0) ++bytes;
  const __int128 prefix = ((__int128{1} << bytes) - 1) << (7 * bytes);
  for (int i = bytes - 1; i >= 0; --i) key += static_cast<char>((value ^ prefix) >> (8 * i));
}

}  // namespace

TensorSlice::TensorSlice(Shape full_shape, std::vector<Extent> extents)
    : full_shape_(std::move(full_shape)), extents_(std::move(extents)) {
  // The status code is the one that TensorFlow gives.
  if (!full_shape_.is_fully_known() || full_shape_.rank() != extents_.size()) {
    Fail(Code::kInternal, "a slice of rank ", extents_.size(), " does not fit the shape ",
         full_shape_);
  }
  for (int axis = 0; axis < full_shape_.rank(); ++axis) {
    const auto [start, length] = extents_[axis];
    const bool fits = start >= 0 && length >= 0 && length <= full_shape_[axis] - start;
    if (fits || (start == 0 && length == kEverything)) continue;
    Fail(Code::kInternal, "the slice ", start, ",", length, " is outside dimension ", axis,
         " of the shape ", full_shape_);
  }
}

TensorSlice TensorSlice::Whole(const Shape& full_shape) {
  return {full_shape, std::vector<Extent>(full_shape.dims().size())};
}

TensorSlice TensorSlice::Parse(std::string_view spec) try {
  const std::vector<std::string_view> words = Split(spec, ' ');
  Require(words.size() >= 2, "expected dimensions and then extents, as in '10 2 0,4:-'");
  Shape full_shape;
  for (size_t i = 0; i + 1 < words.size(); ++i) full_shape.Append(ParseCount(words[i]));
  std::vector<Extent> extents;
  for (const std::string_view text : Split(words.back(), ':')) {
    Extent& extent = extents.emplace_back();
    if (text == "-") continue;
    const std::vector<std::string_view> pair = Split(text, ',');
    Require(pair.size() == 2, "expected 'start,length' or '-', not '", text, "'");
    extent = {ParseCount(pair[0]), ParseCount(pair[1])};
    Require(extent.length > 0, "a length must be positive");
  }
  return {full_shape, std::move(extents)};
} catch (Error& error) {
  error.AddContext(StrCat("the shape and slice '", spec, "'"));
  throw;
}

TensorSlice TensorSlice::FromMessage(const proto::TensorSliceProto& message,
                                     const Shape& full_shape) {
  std::vector<Extent> extents;
  for (const auto& extent : message.extent()) {
    extents.push_back({extent.start(), extent.has_length() ? extent.length() : kEverything});
  }
  return {full_shape, std::move(extents)};
}

void TensorSlice::ToMessage(proto::TensorSliceProto& message) const {
  for (const auto [start, length] : extents_) {
    auto& extent = *message.add_extent();
    extent.set_start(start);
    if (length != kEverything) extent.set_length(length);
  }
}

Shape TensorSlice::shape() const {
  Shape shape = full_shape_;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (extents_[axis].length != kEverything) shape[axis] = extents_[axis].length;
  }
  return shape;
}

std::string TensorSlice::Key(std::string_view name) const {
  std::string key(1, '\0');
  for (const char letter : name) {
    key += letter;
    if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
  }
  key += {'\0', '\1'};
  key += extents_.empty() ? std::string(1, '\0')
                          : std::string{'\1', static_cast<char>(extents_.size())};
  for (const auto [start, length] : extents_) {
    AppendOrdered(key, start);
    AppendOrdered(key, length);
  }
  return key;
}

TensorSlice TensorSlice::Intersect(const TensorSlice& other) const {
  Require(full_shape_ == other.full_shape_, "the full shape is given as ", full_shape_,
          ", but is stored as ", other.full_shape_);
  const Shape ours = shape();
  const Shape theirs = other.shape();
  std::vector<Extent> extents;
  for (int axis = 0; axis < ours.rank(); ++axis) {
    const int64_t a = extents_[axis].start;
    const int64_t b = other.extents_[axis].start;
    const int64_t end = std::min(a + ours[axis], b + theirs[axis]);
    extents.push_back({std::max(a, b), std::max<int64_t>(end - std::max(a, b), 0)});
  }
  return {full_shape_, std::move(extents)};
}

int64_t TensorSlice::OffsetIn(const TensorSlice& outer, const Shape& outer_shape,
                              const Shape& index) const {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) {
    offset = offset * outer_shape[axis] + extents_[axis].start - outer.extents_[axis].start +
             index[axis];
  }
  return offset;
}

Tensor TensorSlice::Assemble(DType dtype, std::span<const TensorSlice> stored,
                             FunctionRef<Tensor(size_t)> read) const {
  const Shape wanted = shape();
  std::vector<size_t> needed;
  int64_t covered = 0;
  for (size_t i = 0; i < stored.size(); ++i) {
    const int64_t count = Intersect(stored[i]).shape().num_elements();
    if (count == 0) continue;
    for (const size_t earlier : needed) {
      if (stored[earlier].Intersect(stored[i]).shape().num_elements() > 0) {
        Fail(Code::kInternal, "the stored slices ", earlier, " and ", i, " overlap");
      }
    }
    needed.push_back(i);
    covered += count;
  }
  Require(covered == wanted.num_elements(), "the stored slices hold only ", covered, " of the ",
          wanted.num_elements(), " elements asked for");

  Tensor result;
  for (const size_t i : needed) {
    Tensor part = read(i);
    if (part.dtype() != dtype || part.shape() != stored[i].shape()) {
      Fail(Code::kDataLoss, "a slice is stored as ", part, ", but is listed as ", dtype,
           stored[i].shape());
    }
    if (needed.size() == 1 && part.shape() == wanted) return part;
    if (!result) result = Tensor::Lasting(dtype, wanted);
    const TensorSlice common = Intersect(stored[i]);
    const Shape box = common.shape();
    Shape index = Shape::Filled(box.rank(), 0);
    for (int64_t rows = box.num_elements() / box.dim(-1); rows > 0; --rows) {
      CopyElements(dtype, result.data() + common.OffsetIn(*this, wanted, index) * SizeOf(dtype),
                   part.data() + common.OffsetIn(stored[i], part.shape(), index) * SizeOf(dtype),
                   box.dim(-1));
      for (int axis = box.rank() - 2; axis >= 0 && ++index[axis] == box[axis]; --axis) {
        index[axis] = 0;
      }
    }
  }
  return result ? result : Tensor(dtype, wanted);
}

}  // namespace tenon
