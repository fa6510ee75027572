// Where a run's inputs come from.
#pragma once

#include "bindings/cli/model.h"

namespace tenon::cli {

// Reads `options.inputs`, converted to the types that the signature takes.
NamedTensors ReadInputs(const Model& model, const Options& options);

// Makes up, the same way every time, each input that `inputs` lacks and that has no default.
void AddRandomInputs(const Model& model, const Options& options, NamedTensors& inputs);

}  // namespace tenon::cli
