// NumPy's file format for one array.
#pragma once

#include <string>
#include <string_view>

#include "tenon/owned.h"

namespace tenon::cli {

// Takes either byte order and either order of axes. Unicode strings become UTF-8.
Owned<TF_Tensor> ParseNpy(std::string_view bytes);
// Strings become NumPy's fixed-width bytes, and bfloat16, which the format lacks, float32.
std::string FormatNpy(Owned<TF_Tensor> tensor);

}  // namespace tenon::cli
