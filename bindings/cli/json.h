// Tensors as JSON: nested arrays of numbers, booleans or strings. A complex number is a pair, bytes
// that are not UTF-8 are {"b64": "..."}, and "NaN", "Infinity" and "-Infinity" stand for those.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "tenon/owned.h"

namespace tenon::cli {

// `info` gives the type, and the dimensions that an empty array cannot show.
Owned<TF_Tensor> ParseJsonTensor(std::string_view text, const TN_TensorInfo& info);
// Takes an object with a tensor for each name.
std::map<std::string, Owned<TF_Tensor>> ParseJsonTensors(
    std::string_view text, const std::function<const TN_TensorInfo&(const std::string&)>& find);

std::string FormatJson(const TF_Tensor* tensor);
// A JSON string. Bytes that are not UTF-8 are replaced.
std::string Quote(std::string_view text);

}  // namespace tenon::cli
