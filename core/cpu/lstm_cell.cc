#include "core/cpu/lstm_cell.h"

// clang-format off
#define HWY_TARGET_INCLUDE "core/cpu/lstm_cell.cc"
#include "core/cpu/dispatch.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "core/cpu/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using vec::Floats;
using vec::Splat;

void AddProduct(const float* a, const float* b, int64_t count, float* sum) {
  vec::Map([](Floats x, Floats y, Floats z) HWY_ATTR { return hn::MulAdd(x, y, z); }, count, sum, a,
           b, sum);
}

void Multiply(const float* a, const float* b, int64_t count, float* out) {
  vec::Map([](Floats x, Floats y) HWY_ATTR { return x * y; }, count, out, a, b);
}

void SigmoidOf(const float* in, float bias, int64_t count, float* out) {
  vec::Map([bias](Floats x) HWY_ATTR { return vec::Sigmoid(x + Splat(bias)); }, count, out, in);
}

void TanhOf(const float* in, int64_t count, float* out) {
  vec::Map([](Floats x) HWY_ATTR { return vec::Tanh(x); }, count, out, in);
}

// Given the gradient of gate * factor, finds that of the sum which the gate is the sigmoid of.
void GateGrad(const float* gate, const float* factor, const float* grad, int64_t count,
              float* out) {
  vec::Map([](Floats y, Floats other, Floats g) HWY_ATTR { return y * (Splat(1) - y) * g * other; },
           count, out, gate, factor, grad);
}

void ForwardStep(const LstmCell& cell, const LstmGates<float>& sums, const float* cs_prev,
                 const LstmRecord<float>& record, float* h) {
  const int64_t n = cell.cells;
  const LstmGates<float>& gates = record.gates;
  const bool peeps = cell.peepholes.i != nullptr;
  if (peeps) {
    AddProduct(cs_prev, cell.peepholes.i, n, sums.i);
    AddProduct(cs_prev, cell.peepholes.f, n, sums.f);
  }
  SigmoidOf(sums.i, 0, n, gates.i);
  SigmoidOf(sums.f, cell.forget_bias, n, gates.f);
  TanhOf(sums.ci, n, gates.ci);
  const float clip = cell.cell_clip > 0 ? cell.cell_clip : vec::kInfinity;
  vec::Map([clip](Floats i, Floats ci, Floats f, Floats old)
               HWY_ATTR { return vec::Clamp(hn::MulAdd(i, ci, f * old), -clip, clip); },
           n, record.cs, gates.i, gates.ci, gates.f, cs_prev);
  TanhOf(record.cs, n, record.co);
  if (peeps) AddProduct(record.cs, cell.peepholes.o, n, sums.o);
  SigmoidOf(sums.o, 0, n, gates.o);
  Multiply(gates.o, record.co, n, h);
}

void BackwardStep(const LstmCell& cell, const LstmRecord<const float>& record, const float* cs_prev,
                  const float* h_grad, float* cs_grad, const LstmGates<float>& grads,
                  const LstmPeepholes<float>& peephole_grads) {
  const int64_t n = cell.cells;
  const LstmGates<const float>& gates = record.gates;
  const bool peeps = cell.peepholes.i != nullptr;
  const auto through_tanh = [](Floats y, Floats gate, Floats grad)
                                HWY_ATTR { return (Splat(1) - y * y) * grad * gate; };
  GateGrad(gates.o, record.co, h_grad, n, grads.o);
  vec::Map([&](Floats co, Floats o, Floats grad, Floats sum)
               HWY_ATTR { return through_tanh(co, o, grad) + sum; },
           n, cs_grad, record.co, gates.o, h_grad, cs_grad);
  if (peeps) AddProduct(grads.o, cell.peepholes.o, n, cs_grad);
  vec::Map(through_tanh, n, grads.ci, gates.ci, gates.i, cs_grad);
  GateGrad(gates.f, cs_prev, cs_grad, n, grads.f);
  GateGrad(gates.i, gates.ci, cs_grad, n, grads.i);
  Multiply(cs_grad, gates.f, n, cs_grad);
  if (!peeps) return;
  AddProduct(grads.i, cell.peepholes.i, n, cs_grad);
  AddProduct(grads.f, cell.peepholes.f, n, cs_grad);
  AddProduct(grads.i, cs_prev, n, peephole_grads.i);
  AddProduct(grads.f, cs_prev, n, peephole_grads.f);
  AddProduct(grads.o, record.cs, n, peephole_grads.o);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

void LstmCell::Forward(const LstmGates<float>& sums, const float* cs_prev,
                       const LstmRecord<float>& record, float* h) const {
  TENON_DISPATCH(ForwardStep)(*this, sums, cs_prev, record, h);
}

void LstmCell::Backward(const LstmRecord<const float>& record, const float* cs_prev,
                        const float* h_grad, float* cs_grad, const LstmGates<float>& sum_grads,
                        const LstmPeepholes<float>& peephole_grads) const {
  TENON_DISPATCH(BackwardStep)(*this, record, cs_prev, h_grad, cs_grad, sum_grads, peephole_grads);
}

}  // namespace tenon
#endif
