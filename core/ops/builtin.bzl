"""Generates BuiltinOps(). Static registrars would vanish from a static archive."""

def _function_name(path):
    return "".join([word.capitalize() for word in path.split("/")[-1][:-len(".cc")].split("_")])

def _function_names(files):
    functions = [_function_name(path) for path in files]
    if len(depset(functions).to_list()) != len(functions):
        fail("two files have the same name")
    return functions

def _calls(functions):
    return ", ".join([function + "()" for function in functions])

def builtin_op_table(name, op_files, gradient_files, out):
    """Writes `out`, which calls FooOps() for foo_ops.cc and FooGradients() for foo_gradients.cc."""
    ops = _function_names(op_files)
    gradients = _function_names(gradient_files)
    lines = [
        '#include "core/ops/builtin.h"',
        '#include "core/ops/gradient.h"',
        "namespace tenon::autodiff {",
    ]
    lines += ["GradientList %s();" % function for function in gradients]
    lines += [
        "static const GradientRule* FindBuiltinRule(std::string_view op) {",
        "  static const GradientList lists[] = {%s};" % _calls(gradients),
        "  return FindRule(lists, op);",
        "}",
        "}",
        "namespace tenon {",
    ]
    lines += ["OpList %s();" % function for function in ops]
    lines += [
        "const OpTable& BuiltinOps() {",
        "  static const auto* table =",
        "      new OpTable(std::vector<OpList>{%s}, autodiff::FindBuiltinRule);" % _calls(ops),
        "  return *table;",
        "}",
        "}",
    ]
    native.genrule(name = name, outs = [out], cmd = "cat > $@ <<'END'\n%s\nEND" % "\n".join(lines))
