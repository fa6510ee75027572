workspace(name = "tenon")

# Bazel would download these three. Local stand-ins let it build with no network.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

local_repository(
    name = "rules_java",
    path = "third_party/rules_java",
)

local_repository(
    name = "remote_coverage_tools",
    path = "third_party/coverage_tools",
)

load("//third_party:python_headers.bzl", "python_headers")

python_headers(name = "python_headers")
