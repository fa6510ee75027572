// Float convolutions over images whose channels come last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "core/cpu/conv_geometry.h"
#include "core/cpu/epilogue.h"

namespace tenon {

// One convolution, planned for a geometry with a non-empty output and for the current CpuTarget.
class Convolution {
 public:
  // Picks the algorithm by a fixed cost model. `constant_filter` says that Pack runs only once.
  static std::unique_ptr<Convolution> Forward(const ConvGeometry& geometry, bool constant_filter);
  // The transposed convolution, which maps the geometry's output back to its input.
  static std::unique_ptr<Convolution> Transposed(const ConvGeometry& geometry,
                                                 bool constant_filter);

  virtual ~Convolution() = default;

  // Plans with the same name for their layout pack a filter in the same way.
  virtual std::string layout_name() const = 0;
  // In floats, keeping what follows aligned.
  virtual int64_t packed_size() const = 0;
  virtual void Pack(const float* filter, float* packed) const = 0;

  // Enough for the threads at hand.
  virtual size_t ScratchBytes() const = 0;
  virtual void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
                   std::byte* scratch) const = 0;
};

}  // namespace tenon
