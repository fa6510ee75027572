// The serial kernels of depthwise convolution. A block's segments are the filter's taps.
#pragma once

#include <cstdint>

#include "core/cpu/row_block.h"

namespace tenon {

// `weights` is [segments, channels].
void DepthwiseBlock(const RowBlock& block, int64_t channels, const float* weights, float* out,
                    const Epilogue& epilogue);

// Adds the block's share of the filter's gradient to `sums`, which is [segments, channels].
void AddDepthwiseFilterGradient(const RowBlock& block, int64_t channels, const float* out_gradient,
                                float* sums);

// Writes each of `count` values `times` times in a row, which turns a channel multiplier into
// more channels. Uses the threads at hand.
void RepeatChannels(const float* in, int64_t count, int64_t times, float* out);

}  // namespace tenon
