// usage: bazel run //tools:print_op_reference > docs/ops.md

#include <cstdio>

#include "core/ops/builtin.h"
#include "tools/op_reference.h"

int main() {
  return std::fputs(tenon::OpReference(tenon::BuiltinOps()).c_str(), stdout) < 0 ? 1 : 0;
}
