#include "core/ops/text/example_reader.h"

#include <bit>

#include "core/ops/text/hashes.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t Tag(uint64_t field, WireType type) { return field << 3 | type; }

[[noreturn]] void FailDamaged(const char* problem) {
  Fail(Code::kInvalidArgument, "the bytes are not a serialized example: ", problem);
}

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  bool done() const { return at_ == end_; }

  [[gnu::always_inline]] uint64_t Varint() {
    if (at_ != end_ && static_cast<uint8_t>(*at_) < 0x80) [[likely]] {
      return static_cast<uint8_t>(*at_++);
    }
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const uint64_t byte = static_cast<uint8_t>(*at_++);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    FailDamaged("a number has no end");
  }

  std::string_view Bytes(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - at_)) FailDamaged("a field runs past the end");
    at_ += size;
    return {at_ - size, size};
  }

  [[gnu::always_inline]] std::string_view Delimited() { return Bytes(Varint()); }

  // The next element of a message whose only field is the repeated field 1.
  [[gnu::always_inline]] std::string_view Element() {
    if (Varint() != Tag(1, kDelimited)) FailDamaged("a list holds an unexpected field");
    return Delimited();
  }

  void Skip(uint64_t tag) {
    switch (tag & 7) {
      case kVarint:
        Varint();
        break;
      case kFixed64:
        Bytes(8);
        break;
      case kDelimited:
        Delimited();
        break;
      case kFixed32:
        Bytes(4);
        break;
      default:
        FailDamaged("a field has an unknown wire type");
    }
  }

  // The next run of encoded numbers in a list, which may be packed or not.
  [[gnu::always_inline]] std::string_view Numbers(WireType type) {
    const uint64_t tag = Varint();
    if (tag == Tag(1, kDelimited)) return Delimited();
    if (tag != Tag(1, type)) FailDamaged("a list holds an unexpected field");
    const char* begin = at_;
    Skip(tag);
    return {begin, at_};
  }

 private:
  const char* at_;
  const char* end_;
};

int64_t CountValues(DType dtype, std::string_view encoded) {
  int64_t count = 0;
  for (WireReader list(encoded); !list.done();) {
    if (dtype == DType::kString) {
      list.Element();
      ++count;
    } else if (dtype == DType::kFloat) {
      const int64_t bytes = std::ssize(list.Numbers(kFixed32));
      if (bytes % 4 != 0) FailDamaged("a list ends inside a float");
      count += bytes / 4;
    } else {
      const std::string_view run = list.Numbers(kVarint);
      if (!run.empty() && static_cast<uint8_t>(run.back()) >= 0x80) {
        FailDamaged("a number has no end");
      }
      for (const uint8_t byte : run) count += byte < 0x80 ? 1 : 0;
    }
  }
  return count;
}

}  // namespace

ValueList ValueList::Parse(std::string_view feature) {
  if (feature.empty()) return {};
  WireReader reader(feature);
  ValueList list;
  switch (reader.Varint()) {
    case Tag(1, kDelimited):
      list.dtype = DType::kString;
      break;
    case Tag(2, kDelimited):
      list.dtype = DType::kFloat;
      break;
    case Tag(3, kDelimited):
      list.dtype = DType::kInt64;
      break;
    default:
      FailDamaged("a feature is not a list of bytes, floats or integers");
  }
  list.encoded = reader.Delimited();
  // It fits, since Find takes no message of 2 GiB.
  list.count = static_cast<int32_t>(CountValues(list.dtype, list.encoded));
  return list;
}

void ValueList::Decode(void* array, int64_t first) const {
  WireReader list(encoded);
  if (dtype == DType::kString) {
    TString* out = static_cast<TString*>(array) + first;
    while (!list.done()) SetText(*out++, list.Element());
  } else if (dtype == DType::kFloat) {
    char* out = static_cast<char*>(array) + first * sizeof(float);
    while (!list.done()) out = WriteText(out, list.Numbers(kFixed32));
  } else {
    uint64_t* out = static_cast<uint64_t*>(array) + first;
    while (!list.done()) {
      for (WireReader run(list.Numbers(kVarint)); !run.done();) *out++ = run.Varint();
    }
  }
}

FeatureFinder::FeatureFinder(std::vector<std::string_view> keys)
    : keys_(std::move(keys)), slots_(std::bit_ceil(keys_.size() * 4 + 1), -1) {
  for (int i = 0; i < std::ssize(keys_); ++i) {
    int& slot = slots_[SlotOf(keys_[i])];
    Require(slot < 0, "the feature ", Quoted{keys_[i]}, " is asked for twice");
    slot = i;
  }
}

size_t FeatureFinder::SlotOf(std::string_view key) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = Fingerprint(key) & mask;
  while (slots_[slot] >= 0 && keys_[slots_[slot]] != key) slot = (slot + 1) & mask;
  return slot;
}

void FeatureFinder::Find(std::string_view example, int field,
                         FunctionRef<void(int key, std::string_view value)> found) const {
  if (example.size() > INT32_MAX) FailDamaged("a message must be smaller than 2 GiB");
  // The map may come in several parts: serialized examples are merged by joining their bytes.
  for (WireReader message(example); !message.done();) {
    if (const uint64_t tag = message.Varint(); tag != Tag(field, kDelimited)) {
      message.Skip(tag);
      continue;
    }
    for (WireReader map(message.Delimited()); !map.done();) {
      std::string_view key;
      std::string_view value;
      for (WireReader entry(map.Element()); !entry.done();) {
        const uint64_t tag = entry.Varint();
        if (tag == Tag(1, kDelimited)) {
          key = entry.Delimited();
        } else if (tag == Tag(2, kDelimited)) {
          value = entry.Delimited();
        } else {
          FailDamaged("a map entry holds an unexpected field");
        }
      }
      if (const int position = slots_[SlotOf(key)]; position >= 0) found(position, value);
    }
  }
}

void ParseFeatureList(std::string_view feature_list, std::vector<ValueList>& steps) {
  for (WireReader list(feature_list); !list.done();) {
    steps.push_back(ValueList::Parse(list.Element()));
  }
}

}  // namespace tenon
