#pragma once

namespace tenon {

// State that every call writes is split in this many parts, on cache lines of their own: for small
// models, one contended line would cost as much as the model does.
inline constexpr int kNumShards = 8;

// Not inline: the linker would list its thread-local variable among the dynamic symbols.
int ThisThreadsShard();

}  // namespace tenon
