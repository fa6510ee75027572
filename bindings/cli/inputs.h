// Where a run's inputs come from.
#pragma once

#include "bindings/cli/elements.h"
#include "bindings/cli/model.h"

namespace tenon::cli {

// Reads `options.inputs`, converted to the types that the signature takes.
NamedTensors ReadInputs(const Model& model, const Options& options);

// Shapes to try in turn for the inputs of unknown rank. There is only one if the model has none.
std::vector<Dims> GuessesForUnknownRanks(const Model& model);

// Makes up, the same way every time, each input that is not given and has no default.
NamedTensors MakeUpInputs(const Model& model, const Options& options, const NamedTensors& given,
                          const Dims& if_unknown);

}  // namespace tenon::cli
