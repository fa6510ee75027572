#pragma once

#include "core/graph/op_def.h"

namespace tenon {

// Every op that Tenon has. The build generates the definition from the names of the op files.
const OpTable& BuiltinOps();

}  // namespace tenon
