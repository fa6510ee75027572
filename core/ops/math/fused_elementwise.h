#pragma once

namespace tenon {

// The most functions in one _FusedElementwise op.
inline constexpr int kMaxFusedFunctions = 48;

}  // namespace tenon
