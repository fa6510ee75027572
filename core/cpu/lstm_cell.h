// The elementwise part of an LSTM step, for one row of the batch. Names follow TensorFlow's ops:
// i, f and o are the input, forget and output gates; ci is the candidate, cs the cell state and co
// its tanh. Each array has one float per cell.
#pragma once

#include <cstdint>

namespace tenon {

template <typename Float>
struct LstmGates {
  Float* i;
  Float* f;
  Float* o;
  Float* ci;
};

// All null if the cell has none.
template <typename Float>
struct LstmPeepholes {
  Float* i = nullptr;
  Float* f = nullptr;
  Float* o = nullptr;
};

// What a step computes and its gradient reads.
template <typename Float>
struct LstmRecord {
  LstmGates<Float> gates;
  Float* cs;
  Float* co;
};

struct LstmCell {
  // `sums` holds the products and biases that feed the gates, and is overwritten.
  void Forward(const LstmGates<float>& sums, const float* cs_prev, const LstmRecord<float>& record,
               float* h) const;
  // Turns `cs_grad` into the gradient of `cs_prev`, and adds to `peephole_grads`.
  void Backward(const LstmRecord<const float>& record, const float* cs_prev, const float* h_grad,
                float* cs_grad, const LstmGates<float>& sum_grads,
                const LstmPeepholes<float>& peephole_grads) const;

  int64_t cells;
  float forget_bias = 0;
  float cell_clip = 0;  // Bounds the cell state, if positive. The gradient ignores it.
  LstmPeepholes<const float> peepholes = {};
};

}  // namespace tenon
