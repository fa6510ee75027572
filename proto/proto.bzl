"""Compiles .proto files with the system's protoc."""

# See runtime.h.
_REGISTER_ONCE = "; ".join([
    's|^#include <algorithm>|#include "proto/runtime.h"\\n&|',
    "s|::_pbi::AddDescriptorsRunner|::tenon::RegisterMessagesOnce|",
])

def cc_proto(name, imports = []):
    """A library of the messages in `name`.proto, which imports the named siblings."""
    native.genrule(
        name = name + "_sources",
        srcs = [each + ".proto" for each in [name] + imports],
        outs = [name + ".pb.cc", name + ".pb.h"],
        cmd = " && ".join([
            "protoc --cpp_out=$(GENDIR) $(location %s.proto)" % name,
            "sed -i '%s' $(location %s.pb.cc)" % (_REGISTER_ONCE, name),
        ]),
    )
    native.cc_library(
        name = name,
        srcs = [name + ".pb.cc", "runtime.h"],
        hdrs = [name + ".pb.h"],
        deps = [":" + each for each in imports] + ["//third_party:protobuf"],
    )
