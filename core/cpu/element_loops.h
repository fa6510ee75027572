// Elementwise functions over contiguous spans.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/cpu/activation.h"

namespace tenon {

struct ElementSpans {
  const void* in[3];
  void* out;  // May be one of the inputs, but must not overlap one otherwise.
  int64_t count;
  float alpha;  // Parameters, for the few functions that have any.
  float beta;
};

struct ElementLoop {
  void (*run)(const ElementSpans&) = nullptr;
  float nanos_per_element = 0;  // Rough: it decides when threads pay.
};

// The vector loop from float32 to float32 for the function that TensorFlow calls `name`, such as
// "Exp" or "Mul". Its `run` is null if there is none. LeakyRelu and its gradient read alpha.
ElementLoop FindFloatLoop(std::string_view name);
// It reads the activation's alpha and beta from the spans.
ElementLoop ActivationLoop(ActivationKind kind);

// Between float16 and float32, rounding to nearest even.
void HalvesToFloats(const ElementSpans& spans);
void FloatsToHalves(const ElementSpans& spans);

// The most bytes by which SplatRows writes past its last row.
inline constexpr int64_t kSplatOverrunBytes = 64;
// Fills each of `rows` consecutive rows of `out` with one 4-byte element. These lie `stride`
// elements apart in `in`.
void SplatRows(const void* in, int64_t stride, int64_t rows, int64_t columns, void* out);

}  // namespace tenon
