// The checkpoint format before bundles: each file is a table whose values hold the tensors.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/io/bundle_reader.h"

namespace tenon {

// The files that a shell pattern matches, in order. A file with that very name matches alone.
std::vector<std::string> MatchFiles(const std::string& pattern);

// Reads from the shards at `paths`.
std::vector<Tensor> ReadV1Checkpoint(std::span<const std::string> paths,
                                     std::span<const TensorRequest> requests);

}  // namespace tenon
