"""Generates BuiltinOps(). Static registrars would vanish from a static archive."""

def _function_name(path):
    return "".join([word.capitalize() for word in path.split("/")[-1][:-len(".cc")].split("_")])

def builtin_op_table(name, op_files, out):
    """Writes `out`, which calls FooBarOps() for each foo_bar_ops.cc in `op_files`."""
    functions = [_function_name(path) for path in op_files]
    if len(depset(functions).to_list()) != len(functions):
        fail("two op files have the same name")
    lines = ['#include "core/ops/builtin.h"', "namespace tenon {"]
    lines += ["OpList %s();" % function for function in functions]
    lines += [
        "const OpTable& BuiltinOps() {",
        "  static const auto* table = new OpTable(std::vector<OpList>{%s});" %
        ", ".join([function + "()" for function in functions]),
        "  return *table;",
        "}",
        "}",
    ]
    native.genrule(name = name, outs = [out], cmd = "cat > $@ <<'END'\n%s\nEND" % "\n".join(lines))
