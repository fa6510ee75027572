// Loading, storing and computing one element, for the host and for CUDA alike.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "core/base/half.h"
#include "core/device/commands.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define TENON_PORTABLE __host__ __device__ inline
#else
#define TENON_PORTABLE inline
#endif

namespace tenon::device {

#ifdef __CUDA_ARCH__
using Float16 = __half;
using BrainFloat16 = __nv_bfloat16;
#else
using Float16 = Half;
using BrainFloat16 = BFloat16;
#endif

TENON_PORTABLE float Load(DType dtype, const void* array, int64_t i) {
  if (dtype == DType::kFloat) return static_cast<const float*>(array)[i];
  if (dtype == DType::kHalf) return static_cast<const Float16*>(array)[i];
  if (dtype == DType::kBFloat16) return static_cast<const BrainFloat16*>(array)[i];
  if (dtype == DType::kInt32) return static_cast<float>(static_cast<const int32_t*>(array)[i]);
  if (dtype == DType::kInt64) return static_cast<float>(static_cast<const int64_t*>(array)[i]);
  return static_cast<const uint8_t*>(array)[i];  // Also bool.
}

// For floats and bool.
TENON_PORTABLE void Store(DType dtype, void* array, int64_t i, float value) {
  if (dtype == DType::kFloat) {
    static_cast<float*>(array)[i] = value;
  } else if (dtype == DType::kHalf) {
    static_cast<Float16*>(array)[i] = Float16(value);
  } else if (dtype == DType::kBFloat16) {
    static_cast<BrainFloat16*>(array)[i] = BrainFloat16(value);
  } else {
    static_cast<bool*>(array)[i] = value != 0;
  }
}

// Unlike fmaxf and fminf, these keep NaN.
TENON_PORTABLE float Larger(float x, float y) { return x > y || x != x ? x : y; }
TENON_PORTABLE float Smaller(float x, float y) { return x < y || x != x ? x : y; }
TENON_PORTABLE float Clamp(float x, float low, float high) { return Smaller(Larger(x, low), high); }
TENON_PORTABLE float Sigmoid(float x) { return 1 / (1 + expf(-x)); }
TENON_PORTABLE float GeluTanh(float x) {
  return 0.5f * x * (1 + tanhf(0.797884561f * (x + 0.044715f * x * x * x)));
}

// For the functions from kIdentity on.
TENON_PORTABLE float Compute(const Instruction& instruction, float x, float y, float z) {
  const float alpha = instruction.alpha;
  const float beta = instruction.beta;
  // clang-format off
  switch (instruction.function) {
    case Function::kIdentity: return x;
    case Function::kSelect: return x != 0 ? y : z;
    case Function::kAdd: return x + y;
    case Function::kSub: return x - y;
    case Function::kMul: return x * y;
    case Function::kDiv: return x / y;
    case Function::kDivNoNan: return y == 0 ? 0 : x / y;
    case Function::kMulNoNan: return y == 0 ? 0 : x * y;
    case Function::kMaximum: return Larger(x, y);
    case Function::kMinimum: return Smaller(x, y);
    case Function::kSquaredDifference: return (x - y) * (x - y);
    case Function::kPow: return powf(x, y);
    case Function::kAtan2: return atan2f(x, y);
    case Function::kCopySign: return copysignf(x, y);
    case Function::kEqual: return x == y;
    case Function::kNotEqual: return x != y;
    case Function::kLess: return x < y;
    case Function::kLessEqual: return x <= y;
    case Function::kGreater: return x > y;
    case Function::kGreaterEqual: return x >= y;
    case Function::kAnd: return x != 0 && y != 0;
    case Function::kOr: return x != 0 || y != 0;
    case Function::kNot: return x == 0;
    case Function::kAbs: return fabsf(x);
    case Function::kNeg: return -x;
    case Function::kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case Function::kSquare: return x * x;
    case Function::kSqrt: return sqrtf(x);
    case Function::kRsqrt: return 1 / sqrtf(x);
    case Function::kReciprocal: return 1 / x;
    case Function::kFloor: return floorf(x);
    case Function::kCeil: return ceilf(x);
    case Function::kRound: return rintf(x);
    case Function::kExp: return expf(x);
    case Function::kExpm1: return expm1f(x);
    case Function::kLog: return logf(x);
    case Function::kLog1p: return log1pf(x);
    case Function::kErf: return erff(x);
    case Function::kErfc: return erfcf(x);
    case Function::kSin: return sinf(x);
    case Function::kCos: return cosf(x);
    case Function::kAtan: return atanf(x);
    case Function::kIsNan: return x != x;
    case Function::kIsInf: return fabsf(x) == INFINITY;
    case Function::kIsFinite: return fabsf(x) < INFINITY;
    case Function::kClamp: return Clamp(x, alpha, beta);
    case Function::kLeakyRelu: return x > 0 ? x : alpha * x;
    case Function::kElu: return x < 0 ? expm1f(x) : x;
    case Function::kSelu: return x < 0 ? 1.75809934f * expm1f(x) : 1.05070099f * x;
    case Function::kSoftplus: return Larger(x, 0) + log1pf(expf(-fabsf(x)));
    case Function::kSoftsign: return x / (fabsf(x) + 1);
    case Function::kSigmoid: return Sigmoid(x);
    case Function::kTanh: return tanhf(x);
    case Function::kSwish: return x * Sigmoid(alpha * x);
    case Function::kHardSigmoid: return Clamp(alpha * x + beta, 0, 1);
    case Function::kHardSwish: return x * Clamp(alpha * x + beta, 0, 1);
    case Function::kGelu: return 0.5f * x * (1 + erff(x * 0.707106781f));
    case Function::kGeluTanh: return GeluTanh(x);
    default: return alpha;
  }
  // clang-format on
}

// The same for the activations alone, which keeps the kernels that end with one small.
TENON_PORTABLE float Activate(const Instruction& activation, float x) {
  const auto as = [&](Function function) {
    return Compute({function, {}, activation.alpha, activation.beta}, x, x, x);
  };
  if (activation.function == Function::kClamp) return as(Function::kClamp);
  // clang-format off
  switch (activation.function) {
    case Function::kLeakyRelu: return as(Function::kLeakyRelu);
    case Function::kElu: return as(Function::kElu);
    case Function::kSigmoid: return as(Function::kSigmoid);
    case Function::kTanh: return as(Function::kTanh);
    case Function::kSwish: return as(Function::kSwish);
    case Function::kHardSigmoid: return as(Function::kHardSigmoid);
    case Function::kHardSwish: return as(Function::kHardSwish);
    case Function::kGelu: return as(Function::kGelu);
    case Function::kGeluTanh: return as(Function::kGeluTanh);
    default: return x;
  }
  // clang-format on
}

}  // namespace tenon::device
