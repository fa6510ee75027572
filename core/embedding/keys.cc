#include "core/embedding/keys.h"

#include <farmhash.h>

#include <bit>

namespace tenon::embedding {

int64_t NumberOfText(std::string_view text) {
  return static_cast<int64_t>(util::Fingerprint64(text.data(), text.size()) % INT64_MAX);
}

Keys::Keys(const Tensor& tensor) {
  if (tensor.dtype() == DType::kInt64) {
    viewed_ = tensor.values<int64_t>();
  } else if (tensor.dtype() == DType::kString) {
    for (const TString& text : tensor.values<TString>()) Append({NumberOfText(text), text});
  } else {
    Require(tensor.dtype() == DType::kInt32, "keys must be int64, int32 or string, not ",
            tensor.dtype());
    owned_ = tensor.ToInts();
  }
}

void Keys::AppendText(std::string_view text) {
  texts_.resize(owned_.size());
  texts_.push_back(text);
}

UniqueKeys::UniqueKeys(const Keys& all) {
  Require(all.size() < INT32_MAX, "a batch of ", all.size(), " keys is too large");
  position.resize(all.size());
  keys.Reserve(all.size());
  std::vector<int32_t> cells(std::bit_ceil(2 * static_cast<size_t>(all.size()) + 1), -1);
  const size_t mask = cells.size() - 1;
  int32_t count = 0;
  for (int64_t i = 0; i < all.size(); ++i) {
    const Key key = all[i];
    size_t at = Mix(key.number) & mask;
    while (cells[at] >= 0 && keys[cells[at]] != key) at = (at + 1) & mask;
    if (cells[at] < 0) {
      cells[at] = count++;
      keys.Append(key);
    }
    position[i] = cells[at];
  }
}

void StoreKey(const Key& key, Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kString) {
    tensor.data<TString>()[i] = key.text;
  } else if (tensor.dtype() == DType::kInt32) {
    tensor.data<int32_t>()[i] = static_cast<int32_t>(key.number);
  } else {
    tensor.data<int64_t>()[i] = key.number;
  }
}

}  // namespace tenon::embedding
