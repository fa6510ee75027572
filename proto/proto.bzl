"""Compiles .proto files with the system's protoc."""

def cc_proto(name, imports = []):
    """A library of the messages in `name`.proto, which imports the named siblings."""
    native.genrule(
        name = name + "_sources",
        srcs = [each + ".proto" for each in [name] + imports],
        outs = [name + ".pb.cc", name + ".pb.h"],
        cmd = "protoc --cpp_out=$(GENDIR) $(location %s.proto)" % name,
    )
    native.cc_library(
        name = name,
        srcs = [name + ".pb.cc"],
        hdrs = [name + ".pb.h"],
        deps = [":" + each for each in imports] + ["//third_party:protobuf"],
    )
