// Runs one of the rules of update_rules.h over arrays.
#pragma once

#include <array>

#include "core/cpu/adagrad.h"
#include "core/ops/state/update_rules.h"

namespace tenon {

inline constexpr int kMaxVariables = 4;
inline constexpr int kMaxScalars = 7;

// The same stretch of elements in each variable and in the gradient.
struct Stretch {
  std::array<std::byte*, kMaxVariables> variables;
  const std::byte* grad;
  int64_t count;
};

// An empty stretch validates the scalars.
using RuleFunction = void (*)(const Stretch& stretch, const std::byte* scalars, bool option);

// Such a rule is vectorised only when its power is a square root.
template <typename Rule>
constexpr bool kHasPower = requires { &Rule::is_square_root; };

// At -O2 a loop is vectorised only if it has a fixed length and no branch, and GCC heeds
// `__restrict` only on the parameters of a function that stays whole.
template <template <typename> typename Rule, typename T, int kLanes, bool kOption>
[[gnu::noinline]] void Sweep(const T* scalars, int64_t count, const T* __restrict grad,
                             T* __restrict a, T* __restrict b, T* __restrict c, T* __restrict d) {
  Rule<T> rule(scalars, kOption);
  if constexpr (kLanes > 1 && kHasPower<Rule<T>>) rule.is_square_root = true;
  for (int64_t first = 0; first < count; first += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t i = first + lane;
      if constexpr (Rule<T>::kVariables == 1) rule(grad[i], a[i]);
      if constexpr (Rule<T>::kVariables == 2) rule(grad[i], a[i], b[i]);
      if constexpr (Rule<T>::kVariables == 3) rule(grad[i], a[i], b[i], c[i]);
      if constexpr (Rule<T>::kVariables == 4) rule(grad[i], a[i], b[i], c[i], d[i]);
    }
  }
}

template <template <typename> typename Rule, typename T>
void RunRule(const Stretch& stretch, const std::byte* scalars, bool option) {
  constexpr bool kHasOption = *Rule<T>::kOption != '\0';
  constexpr int kVectorLanes = std::is_floating_point_v<T> ? 16 / sizeof(T) : 1;
  if constexpr (requires { &Rule<T>::Validate; }) {
    if (stretch.count == 0) Rule<T>(reinterpret_cast<const T*>(scalars), option).Validate();
  }
  if constexpr (std::is_same_v<Rule<T>, Adagrad<float>>) {
    const Rule<T> rule(reinterpret_cast<const T*>(scalars), option);
    if (rule.accumulate) {
      return AdagradStep{rule.rate, rule.epsilon}.Apply(
          stretch.count, reinterpret_cast<const T*>(stretch.grad),
          reinterpret_cast<T*>(stretch.variables[0]), reinterpret_cast<T*>(stretch.variables[1]));
    }
  }
  const auto sweep = [&]<int kLanes>(int64_t first, int64_t count) {
    const auto at = [&](int i) {
      return i < Rule<T>::kVariables ? reinterpret_cast<T*>(stretch.variables[i]) + first : nullptr;
    };
    const auto loop = option ? Sweep<Rule, T, kLanes, kHasOption> : Sweep<Rule, T, kLanes, false>;
    loop(reinterpret_cast<const T*>(scalars), count,
         reinterpret_cast<const T*>(stretch.grad) + first, at(0), at(1), at(2), at(3));
  };
  int64_t rest = stretch.count % kVectorLanes;
  if constexpr (kHasPower<Rule<T>>) {
    if (!Rule<T>(reinterpret_cast<const T*>(scalars), option).is_square_root) rest = stretch.count;
  }
  sweep.template operator()<kVectorLanes>(0, stretch.count - rest);
  if (rest > 0) sweep.template operator()<1>(stretch.count - rest, rest);
}

}  // namespace tenon
