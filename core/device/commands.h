// The few primitives that a device runs. Ops are lowered to these in core/device_ops. All arrays
// are row-major, and lengths, strides and offsets count elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <variant>

#include "core/base/dtype.h"

namespace tenon::device {

// These keep a kernel's parameters under CUDA's limit of 4 KB.
inline constexpr int kMaxAxes = 8;
inline constexpr int kMaxPointers = 20;
inline constexpr int kMaxInstructions = 64;

// functions.h has the formulas.
// clang-format off
enum class Function : uint8_t {
  kLoad, kConstant, kPosition, kIdentity, kSelect,
  kAdd, kSub, kMul, kDiv, kDivNoNan, kMulNoNan, kMaximum, kMinimum, kSquaredDifference, kPow,
  kAtan2, kCopySign, kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual, kAnd, kOr,
  kNot, kAbs, kNeg, kSign, kSquare, kSqrt, kRsqrt, kReciprocal, kFloor, kCeil, kRound, kExp, kExpm1,
  kLog, kLog1p, kErf, kErfc, kSin, kCos, kAtan, kIsNan, kIsInf, kIsFinite,
  kClamp, kLeakyRelu, kElu, kSelu, kSoftplus, kSoftsign, kSigmoid, kTanh, kSwish, kHardSigmoid,
  kHardSwish, kGelu, kGeluTanh,
};
// clang-format on

// Computes one float. Its arguments are earlier instructions, except that those of kLoad and
// kPosition are operands. The second gives the offset at which the first would load.
struct Instruction {
  Function function = Function::kConstant;
  uint8_t arguments[3] = {};
  float alpha = 0;
  float beta = 0;

  // By bits, since the two zeros give different results.
  bool operator==(const Instruction& other) const {
    return std::memcmp(this, &other, sizeof(Instruction)) == 0;
  }
};

struct Operand {
  int64_t strides[kMaxAxes] = {};
  DType dtype = DType::kFloat;
  uint8_t source = 0;  // For a result, the instruction whose value it stores.

  bool operator==(const Operand&) const = default;
};

// Runs a program at each position of an array. Pointers: one per operand; the results come first.
// A position reads all that it needs before it writes, so a result may also be loaded.
struct Map {
  int64_t count = 1;
  int64_t lengths[kMaxAxes] = {};
  int rank = 0;
  int num_results = 0;
  int num_instructions = 0;
  Operand operands[kMaxPointers];
  Instruction instructions[kMaxInstructions];

  bool operator==(const Map&) const = default;
};

enum class Combiner : uint8_t { kSum, kProduct, kMax, kMin, kArgMax, kArgMin, kSubtract, kReplace };

// Combines the values of a program's last instruction over runs of `length` positions, each cut
// into `pieces`. Pointers: as for the program, whose one result is dense [count / length, pieces].
struct Reduce {
  Map program;
  Combiner combiner = Combiner::kSum;
  int64_t length = 1;
  int64_t pieces = 1;
  float divisor = 1;
  bool is_across = false;  // Neighbouring results, not neighbouring terms, are adjacent in memory.

  bool operator==(const Reduce&) const = default;
};

// Pointers: out, in, and for the norms a residual to add first (or null), scale and offset.
struct Rows {
  enum class Kind : uint8_t { kSoftmax, kLogSoftmax, kLayerNorm, kRmsNorm };

  Kind kind;
  DType dtype;
  int64_t count;
  int64_t length;
  float epsilon = 0;

  bool operator==(const Rows&) const = default;
};

// Gathers, scatters and segment sums, with no two threads writing one element. Segment s combines
// in order the rows picks[starts[s]] to picks[starts[s + 1] - 1] of `data` [outer, rows, inner].
// Pointers: out, data, picks, and int64 starts and targets. Without starts, it is row picks[s].
// Without targets `out` is [outer, count, inner]; with them, its row targets[s] is updated.
struct Segments {
  enum class Scale : uint8_t { kNone, kMean, kRootOfCount };

  DType dtype;
  int64_t outer;
  int64_t rows;
  int64_t inner;
  int64_t count;
  Combiner combiner = Combiner::kReplace;
  Scale scale = Scale::kNone;
  float empty = 0;  // The value of a segment without rows.
  // A maximum or minimum with NaN on either side is the later value, and otherwise the earlier.
  bool takes_later_nan = false;
  DType pick_dtype = DType::kInt64;

  bool operator==(const Segments&) const = default;
};

// Products and forward convolutions end with a tail: activation(sum + bias + residual). The bias is
// along the last axis and the residual is like the result. Their pointers may be null.
inline constexpr int kBias = 3;
inline constexpr int kResidual = 4;
inline constexpr Instruction kNoActivation = {Function::kIdentity};

// out[batch, m, n] is the tail of a[m, k] b[k, n], and dense. Pointers: out, a, b, bias, residual.
struct Gemm {
  struct Matrix {
    int64_t leading = 0;  // From one stored row to the next.
    int64_t batch_stride = 0;
    bool is_transposed = false;

    bool operator==(const Matrix&) const = default;
  };

  DType dtype;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a = {};
  Matrix b = {};
  Instruction activation = kNoActivation;

  bool operator==(const Gemm&) const = default;
};

// Tap t of output position i reads input position i * stride + t * dilation - pad.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  // Whether the same padding at both ends gives this output, which is all that cuDNN can do.
  bool IsSymmetric() const {
    const int64_t room = input + 2 * pad - (taps - 1) * dilation - 1;
    return room >= 0 && room / stride + 1 == output;
  }
  bool operator==(const Slide&) const = default;
};

// Images are [batch, depth, height, width, groups * channels], and the filter is
// [groups * out_channels, depth, height, width, in_channels]. Pointers: image, filter, output,
// bias, residual; a gradient takes the place of what it is the gradient of.
struct Convolution {
  enum class Result : uint8_t { kImage, kFilter, kOutput };  // The pointer that is written.

  Result result;
  DType dtype;
  int64_t batch;
  int64_t groups;
  int64_t in_channels;
  int64_t out_channels;
  Slide axes[3] = {};
  Instruction activation = kNoActivation;

  bool operator==(const Convolution&) const = default;
};

// A forward 2-D convolution of each channel by itself, with a filter of [height, width, channels].
// It may pad the two ends differently. Pointers: out, image, filter, bias, residual.
struct Depthwise {
  DType dtype;
  int64_t batch;
  int64_t channels;
  Slide rows = {};
  Slide columns = {};
  Instruction activation = kNoActivation;

  bool operator==(const Depthwise&) const = default;
};

// Padding counts for neither the maximum nor the mean. Pointers: the result; the image, or null for
// the gradient of a mean; and for a gradient that of the output.
struct Pooling {
  bool is_max;
  bool is_gradient;
  DType dtype;
  int64_t batch;
  int64_t channels;
  Slide axes[3] = {};

  bool operator==(const Pooling&) const = default;
};

// Training-mode batch norm of x [count, channels]. Vectors are float32. Pointers:
//   forward:  y, x, scale, offset, mean (out), unbiased variance (out)
//   gradient: dx, x, scale, dy, mean, inverse deviation, dscale (out), doffset (out)
struct BatchNorm {
  bool is_gradient;
  DType dtype;
  int64_t count;
  int64_t channels;
  float epsilon;

  bool operator==(const BatchNorm&) const = default;
};

// For each step in turn: product[batch, gates * units] = state[step] weights, and then that step of
// `cell`, whose axes are steps, batch and units. All is float32, and no result is a mere load.
// Pointers: those of the cell, and three more that are dense.
struct Recurrence {
  static constexpr int kState = kMaxPointers - 3;
  static constexpr int kWeights = kMaxPointers - 2;
  static constexpr int kProduct = kMaxPointers - 1;
  // A device may share a row's units out among this many processors.
  static constexpr int kMaxParts = 8;

  // What an operand of the cell is, which lets a device keep it out of its memory.
  struct Source {
    enum Kind : uint8_t {
      kOther,
      kGate,    // Part `index` of the product.
      kResult,  // What result `index` was at the step before.
    };

    Kind kind = kOther;
    uint8_t index = 0;

    bool operator==(const Source&) const = default;
  };

  // What each of those processors holds: weights, partial sums, two states and the cell's values.
  static int64_t LocalBytes(int64_t units, int64_t gates, int parts) {
    const int64_t own_units = (units + parts - 1) / parts;
    const int64_t columns = (gates * own_units + 3) / 4 * 4;
    return 4 * ((units + 1) * columns + 1024 + 2 * units + kMaxInstructions * own_units);
  }

  int64_t gates = 1;
  int multiplied = 0;  // The result that is the next step's state.
  Source sources[kMaxPointers] = {};
  Map cell = {};

  bool operator==(const Recurrence&) const = default;
};

using Work = std::variant<Map, Reduce, Rows, Segments, Gemm, Convolution, Depthwise, Pooling,
                          BatchNorm, Recurrence>;

struct Pointers {
  void* at[kMaxPointers] = {};

  bool operator==(const Pointers&) const = default;
};

// Work, or a copy of `bytes` to the first pointer from the second.
struct Command {
  enum class Kind : uint8_t { kWork, kUpload, kDownload, kCopy };

  Kind kind = Kind::kWork;
  bool allows_tf32 = false;
  size_t bytes = 0;
  const Work* work = nullptr;
  Pointers pointers = {};
};

}  // namespace tenon::device
