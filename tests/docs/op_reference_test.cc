#include "tools/op_reference.h"

#include <catch2/catch.hpp>

#include "core/base/file.h"
#include "core/ops/builtin.h"

namespace tenon {
namespace {

TEST_CASE("docs/ops.md is what the op table generates") {
  INFO("to update it: bazel run //tools:print_op_reference > docs/ops.md");
  const bool is_current = ReadWholeFile("docs/ops.md") == OpReference(BuiltinOps());
  CHECK(is_current);
}

}  // namespace
}  // namespace tenon
