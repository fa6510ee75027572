#include <catch2/catch.hpp>

#include "core/base/file.h"
#include "tests/fuzz/targets.h"

namespace tenon::fuzz {
namespace {

TEST_CASE("Each fuzz target accepts its valid inputs and survives those that once broke it") {
  for (const Target& target : kTargets) {
    const std::string folder = JoinPath("tests/fuzz/inputs", target.name);
    CAPTURE(folder);
    int valid = 0;
    for (const std::string& name : ListDirectory(folder)) {
      CAPTURE(name);
      const bool accepted = target.run(ReadWholeFile(JoinPath(folder, name)));
      if (name.starts_with("valid")) {
        CHECK(accepted);
        ++valid;
      }
    }
    CHECK(valid > 0);
  }
}

}  // namespace
}  // namespace tenon::fuzz
