#pragma once

#include <string>

#include "core/graph/op_def.h"

namespace tenon {

// The text of docs/ops.md.
std::string OpReference(const OpTable& ops);

}  // namespace tenon
