#pragma once

#include <string>
#include <utility>

#include "core/graph/attrs.h"

namespace tenon {

// Reads one key and one value from each line of a text file. `attrs` are those of
// InitializeTableFromTextFile.
std::pair<Tensor, Tensor> ReadVocabulary(const std::string& path, const Attrs& attrs,
                                         DType key_dtype, DType value_dtype);

}  // namespace tenon
