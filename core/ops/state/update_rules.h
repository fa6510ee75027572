// The optimizers' formulas, for one element. Each serves its dense, sparse, reference and resource
// ops. A rule is built from the op's scalar inputs, in order, and its one boolean attribute.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>

#include "core/base/tensor.h"

namespace tenon {

// What a rule has unless it says otherwise.
struct UpdateRule {
  static constexpr TypeSet kTypes = kFloats | kComplexes;
  static constexpr const char* kOption = "";
};

template <typename T>
struct GradientDescent : UpdateRule {
  static constexpr int kVariables = 1;
  GradientDescent(const T* scalars, bool /*option*/) : rate(scalars[0]) {}
  void operator()(T grad, T& var) const { var -= grad * rate; }
  T rate;
};

template <typename T>
struct Momentum : UpdateRule {
  static constexpr int kVariables = 2;
  static constexpr const char* kOption = "use_nesterov";
  Momentum(const T* scalars, bool nesterov)
      : rate(scalars[0]), momentum(scalars[1]), nesterov(nesterov) {}
  void operator()(T grad, T& var, T& accum) const {
    accum = accum * momentum + grad;
    var -= nesterov ? grad * rate + accum * momentum * rate : accum * rate;
  }
  T rate, momentum;
  bool nesterov;
};

template <typename T>
struct KerasMomentum : Momentum<T> {
  using Momentum<T>::Momentum;
  void operator()(T grad, T& var, T& accum) const {
    accum = accum * this->momentum - grad * this->rate;
    var += this->nesterov ? accum * this->momentum - grad * this->rate : accum;
  }
};

// The first version has no epsilon.
template <typename T>
struct Adagrad : UpdateRule {
  static constexpr int kVariables = 2;
  static constexpr const char* kOption = "update_slots";
  Adagrad(const T* scalars, bool accumulate)
      : rate(scalars[0]), epsilon(scalars[1]), accumulate(accumulate) {}
  void operator()(T grad, T& var, T& accum) const {
    if (accumulate) accum += grad * grad;
    var -= grad * rate / (std::sqrt(accum) + epsilon);
  }
  T rate, epsilon;
  bool accumulate;
};

template <typename T>
struct Adadelta : UpdateRule {
  static constexpr int kVariables = 3;
  Adadelta(const T* scalars, bool /*option*/)
      : rate(scalars[0]), rho(scalars[1]), epsilon(scalars[2]) {}
  void operator()(T grad, T& var, T& accum, T& accum_update) const {
    accum = accum * rho + grad * grad * (T(1) - rho);
    const T update = std::sqrt(accum_update + epsilon) / std::sqrt(accum + epsilon) * grad;
    var -= update * rate;
    accum_update = accum_update * rho + update * update * (T(1) - rho);
  }
  T rate, rho, epsilon;
};

template <typename T>
struct RmsProp : UpdateRule {
  static constexpr int kVariables = 3;
  RmsProp(const T* scalars, bool /*option*/)
      : rate(scalars[0]), rho(scalars[1]), momentum(scalars[2]), epsilon(scalars[3]) {}
  void operator()(T grad, T& var, T& mean_square, T& velocity) const {
    mean_square += (grad * grad - mean_square) * (T(1) - rho);
    Move(grad, mean_square, var, velocity);
  }
  void Move(T grad, T variance, T& var, T& velocity) const {
    velocity = velocity * momentum + grad * rate / std::sqrt(variance + epsilon);
    var -= velocity;
  }
  T rate, rho, momentum, epsilon;
};

template <typename T>
struct CenteredRmsProp : RmsProp<T> {
  static constexpr int kVariables = 4;
  using RmsProp<T>::RmsProp;
  void operator()(T grad, T& var, T& mean, T& mean_square, T& velocity) const {
    mean_square += (grad * grad - mean_square) * (T(1) - this->rho);
    mean += (grad - mean) * (T(1) - this->rho);
    this->Move(grad, mean_square - mean * mean, var, velocity);
  }
};

template <typename T>
struct Adam : UpdateRule {
  static constexpr int kVariables = 3;
  static constexpr const char* kOption = "use_nesterov";
  Adam(const T* scalars, bool nesterov)
      : rate(scalars[2] * std::sqrt(T(1) - scalars[1]) / (T(1) - scalars[0])),
        beta1(scalars[3]),
        beta2(scalars[4]),
        epsilon(scalars[5]),
        nesterov(nesterov) {}
  void operator()(T grad, T& var, T& m, T& v) const {
    UpdateMoments(grad, m, v);
    var -= Change(nesterov ? grad * (T(1) - beta1) + beta1 * m : m, v);
  }
  void UpdateMoments(T grad, T& m, T& v) const {
    m += (grad - m) * (T(1) - beta1);
    v += (grad * grad - v) * (T(1) - beta2);
  }
  T Change(T m, T v) const { return m * rate / (std::sqrt(v) + epsilon); }
  T rate, beta1, beta2, epsilon;
  bool nesterov;
};

template <typename T>
struct AmsGrad : Adam<T> {
  static constexpr int kVariables = 4;
  static constexpr TypeSet kTypes = kFloats;
  static constexpr const char* kOption = "";
  using Adam<T>::Adam;
  void operator()(T grad, T& var, T& m, T& v, T& max_v) const {
    this->UpdateMoments(grad, m, v);
    max_v = std::max(T(max_v), T(v));
    var -= this->Change(m, max_v);
  }
};

template <typename T>
struct AdaMax : UpdateRule {
  static constexpr int kVariables = 3;
  static constexpr TypeSet kTypes = kFloats;
  AdaMax(const T* scalars, bool /*option*/)
      : rate(scalars[1] / (1 - scalars[0])),
        beta1(scalars[2]),
        beta2(scalars[3]),
        epsilon(scalars[4]) {}
  void operator()(T grad, T& var, T& m, T& v) const {
    m += (grad - m) * (1 - beta1);
    v = std::max(beta2 * v, std::abs(grad));
    var -= rate * (m / (v + epsilon));
  }
  T rate, beta1, beta2, epsilon;
};

template <typename T>
void RequireRegularizers(T l1, T l2) {
  Require(l1 >= 0 && l2 >= 0, "l1 and l2 must not be negative, but are ", l1, " and ", l2);
}

template <typename T>
struct ProximalAdagrad : UpdateRule {
  static constexpr int kVariables = 2;
  static constexpr TypeSet kTypes = kFloats;
  ProximalAdagrad(const T* scalars, bool /*option*/)
      : rate(scalars[0]), l1(scalars[1]), l2(scalars[2]) {
    Require(rate > 0, "lr must be positive, but is ", rate);
    RequireRegularizers(l1, l2);
  }
  void operator()(T grad, T& var, T& accum) const {
    accum += grad * grad;
    const T step = rate / std::sqrt(accum);
    const T moved = var - grad * step;
    var = std::copysign(std::max(std::abs(moved) - step * l1, T(0)), moved) / (1 + l2 * step);
  }
  T rate, l1, l2;
};

template <typename T>
struct Ftrl : UpdateRule {
  static constexpr int kVariables = 3;
  static constexpr TypeSet kTypes = kFloats;
  static constexpr const char* kOption = "multiply_linear_by_lr";
  Ftrl(const T* scalars, bool scaled, T shrinkage = 0, int power_at = 3)
      : l1(scalars[1]),
        l2(scalars[2]),
        shrinkage(shrinkage),
        power(scalars[power_at]),
        scale(scaled ? scalars[0] : 1),
        divisor(scaled ? 1 : scalars[0]) {}
  // As in TensorFlow, only the sparse ops check this.
  void Validate() const {
    Require(scale >= 0 && divisor > 0, "lr must be positive, but is ", scale * divisor);
    RequireRegularizers(l1, l2);
    Require(shrinkage >= 0, "l2_shrinkage must not be negative, but is ", shrinkage);
    Require(power <= 0, "lr_power must not be positive, but is ", power);
  }
  void operator()(T grad, T& var, T& accum, T& linear) const {
    const T before = Root(accum);
    accum += grad * grad;
    const T after = Root(accum);
    linear += (grad + 2 * shrinkage * var) * scale - (after - before) / divisor * var;
    const T threshold = l1 * scale;
    const T quadratic = after / divisor + 2 * l2 * scale;
    // A mask, since a branch around the division would stop vectorisation.
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const T solved = (std::copysign(T(1), linear) * threshold - linear) / quadratic;
    var = std::bit_cast<T>(std::bit_cast<Bits>(solved) & -Bits{std::abs(linear) > threshold});
  }
  T Root(T accum) const { return is_square_root ? std::sqrt(accum) : std::pow(accum, -power); }
  T l1, l2, shrinkage, power;
  T scale, divisor;  // The rate is one of these, and the other is 1.
  bool is_square_root = power == T(-0.5);
};

template <typename T>
struct FtrlV2 : Ftrl<T> {
  FtrlV2(const T* scalars, bool scaled) : Ftrl<T>(scalars, scaled, scalars[3], 4) {}
};

}  // namespace tenon
