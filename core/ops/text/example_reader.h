// Reads tf.Example and tf.SequenceExample straight from the wire format, with no allocation.
// Damaged bytes throw INVALID_ARGUMENT.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/function_ref.h"

namespace tenon {

// The values of one Feature message, still encoded.
struct ValueList {
  // Checks the message, and counts its values.
  static ValueList Parse(std::string_view feature);
  // Writes the values to `array`, from element `first` on.
  void Decode(void* array, int64_t first) const;

  std::string_view encoded;
  int32_t count = 0;
  DType dtype = DType::kInvalid;  // Stays so if the feature has no list, not even an empty one.
};

// The fields that hold a map from names to features, or to feature lists.
inline constexpr int kFeaturesField = 1;
inline constexpr int kFeatureListsField = 2;

// Finds the wanted entries in such a map.
class FeatureFinder {
 public:
  // The keys must outlive this. Throws if two are equal.
  explicit FeatureFinder(std::vector<std::string_view> keys);

  // Calls `found` with the position of the key and the encoded value, in the order of the bytes.
  void Find(std::string_view example, int field,
            FunctionRef<void(int key, std::string_view value)> found) const;

 private:
  size_t SlotOf(std::string_view key) const;

  std::vector<std::string_view> keys_;
  std::vector<int> slots_;  // Open addressing: a position in keys_, or -1.
};

// Appends the steps of a FeatureList message.
void ParseFeatureList(std::string_view feature_list, std::vector<ValueList>& steps);

}  // namespace tenon
