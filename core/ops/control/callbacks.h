// Functions of the host program that graphs call by name.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/tensor.h"

namespace tenon {

// Gets the node's inputs, and fills in its outputs.
using Callback = std::function<void(std::vector<Tensor> inputs, std::vector<Tensor>& outputs)>;

// For the whole process, from any thread. An empty callback removes the name.
void SetCallback(const std::string& name, Callback callback);

}  // namespace tenon
