// libFuzzer's entry points, for the target that TENON_FUZZ_TARGET names. See tools/fuzz.py.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

std::string_view current_input;

const tenon::fuzz::Target& ChosenTarget() {
  static const tenon::fuzz::Target& chosen = []() -> const tenon::fuzz::Target& {
    const char* name = std::getenv("TENON_FUZZ_TARGET");
    for (const auto& target : tenon::fuzz::kTargets) {
      if (name != nullptr && target.name == name) return target;
    }
    std::cerr << "TENON_FUZZ_TARGET must name a target of tests/fuzz/targets.h\n";
    std::exit(2);
  }();
  return chosen;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  current_input = {reinterpret_cast<const char*>(data), size};
  ChosenTarget().run(current_input);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  // Few changes of bytes leave a message that parses, but those few reach Protobuf's corners.
  if (ChosenTarget().mutate != nullptr && seed % 16 != 0) {
    const std::string changed = ChosenTarget().mutate({reinterpret_cast<char*>(data), size}, seed);
    if (!changed.empty() && changed.size() <= max_size) {
      std::ranges::copy(changed, data);
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

// UBSan reports each place once and carries on, so libFuzzer would not keep the input.
[[gnu::visibility("default")]] void __ubsan_on_report() {
  const char* folder = std::getenv("TENON_FUZZ_FINDINGS");
  if (folder == nullptr) return;
  const size_t hash = std::hash<std::string_view>()(current_input);
  const std::string path = std::string(folder) + "/undefined-" + std::to_string(hash);
  std::ofstream(path, std::ios::binary) << current_input;
  std::cerr << "Test unit written to " << path << "\n";
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
