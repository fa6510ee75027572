// The two passes that batch normalisation and its gradient are made of. An AxisSplit's `length`
// counts the channels. Both are threaded, and their results do not depend on the thread count.
#pragma once

#include "core/base/shape.h"

namespace tenon {

// Stands for (values - center) * factor, with one center and one factor per channel.
struct ChannelTerm {
  const float* values = nullptr;
  const float* center = nullptr;
  const float* factor = nullptr;
};

// out = a + b + offset, with one offset per channel. Without values, `b` is left out.
void AddChannelTerms(AxisSplit split, ChannelTerm a, ChannelTerm b, const float* offset,
                     float* out);

// Per channel, the sums of a and of a * b. The terms' factors are not used.
void SumChannelTerms(AxisSplit split, ChannelTerm a, ChannelTerm b, double* sums, double* products);

}  // namespace tenon
