#include "core/ops/random/distributions.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/ops/op.h"

namespace tenon {
namespace {

// The values that one block yields.
template <typename T>
using Group = std::array<T, sizeof(T) == 8 ? 2 : 4>;

// `draw(i)` gives group i. The last may be cut short.
template <typename T, typename Draw>
void FillGroups(Tensor& out, double nanos_per_group, const Draw& draw) {
  constexpr int64_t kSize = Group<T>().size();
  T* const data = out.data<T>();
  const int64_t size = out.size();
  ParallelFor((size + kSize - 1) / kSize, nanos_per_group, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Group<T> group = draw(i);
      if (size - i * kSize >= kSize) [[likely]] {
        std::memcpy(data + i * kSize, group.data(), sizeof(group));
      } else {
        std::copy_n(group.begin(), size - i * kSize, data + i * kSize);
      }
    }
  });
}

template <typename T>
Group<T> Uniform(const Philox::Block& block) {
  if constexpr (std::is_same_v<T, double>) {
    return {UnitDouble(block[0], block[1]), UnitDouble(block[2], block[3])};
  } else {
    // The 16-bit floats also take their mantissas from a word's low bits.
    constexpr int kShift = std::is_same_v<T, Half> ? 13 : (std::is_same_v<T, BFloat16> ? 16 : 0);
    const auto unit = [&](int i) { return T(UnitFloat(block[i] << kShift)); };
    return {unit(0), unit(1), unit(2), unit(3)};
  }
}

// Box and Muller's method makes two normal numbers from two uniform ones, as polar coordinates.
template <typename T>
T Radius(T unit) {
  return std::sqrt(-2 * std::log(std::max(unit, T(1e-7))));
}

template <typename T>
std::array<T, 2> OnCircle(T radius, T turns) {
  const auto angle = static_cast<T>(2 * std::numbers::pi * turns);
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

template <typename T>
std::array<T, 2> BoxMuller(T for_radius, T for_angle) {
  return OnCircle(Radius(for_radius), for_angle);
}

// The 16-bit floats round these from float.
template <typename T>
auto Normal(const Philox::Block& block) {
  if constexpr (std::is_same_v<T, double>) {
    const Group<double> unit = Uniform<double>(block);
    return BoxMuller(unit[0], unit[1]);
  } else {
    const auto [a, b] = BoxMuller(UnitFloat(block[0]), UnitFloat(block[1]));
    const auto [c, d] = BoxMuller(UnitFloat(block[2]), UnitFloat(block[3]));
    return Group<float>{a, b, c, d};
  }
}

// Each stage has a loop of its own, so that the sine's unpredictable branches stall little else.
void FillNormalFloats(const Philox& stream, Tensor& out) {
  constexpr int64_t kRun = 256;
  ParallelFor((out.size() + kRun - 1) / kRun, 10 * kRun, [&](int64_t begin, int64_t end) {
    std::array<float, kRun> values;
    for (int64_t first = begin * kRun; first < end * kRun; first += kRun) {
      const int64_t count = std::min(kRun, out.size() - first);
      for (int64_t i = 0; i < count; i += 4) {
        std::ranges::copy(Uniform<float>(stream.Skipped((first + i) / 4).Current()), &values[i]);
      }
      for (int64_t i = 0; i < count; i += 2) values[i] = Radius(values[i]);
      for (int64_t i = 0; i < count; i += 2) {
        std::ranges::copy(OnCircle(values[i], values[i + 1]), &values[i]);
      }
      std::copy_n(values.begin(), count, out.data<float>() + first);
    }
  });
}

void FillGaussian(const Philox& stream, Tensor& out, bool truncate) {
  Dispatch<kFloats | kHalves>(out.dtype(), [&]<typename T>() {
    FillGroups<T>(out, 50, [&](uint64_t index) {
      Group<T> group;
      // A truncated group has room to redraw: 64 blocks for each value.
      uint64_t block = truncate ? index * group.size() * (kBlocksPerElement / 4) : index;
      for (size_t count = 0; count < group.size(); ++block) {
        for (const auto value : Normal<T>(stream.Skipped(block).Current())) {
          if (count < group.size() && (!truncate || std::abs(value) < 2)) group[count++] = T(value);
        }
      }
      return group;
    });
  });
}

// Gives `low` plus the bits modulo `range`; a range of 0 leaves them whole.
void FillModulo(const Philox& stream, uint64_t low, uint64_t range, Tensor& out) {
  const auto fill = [&]<typename T>(T base, T modulus) {
    FillGroups<T>(out, 15, [&](uint64_t index) {
      auto group = std::bit_cast<Group<T>>(stream.Skipped(index).Current());
      if (modulus == 0) return group;
      for (T& value : group) value = base + value % modulus;
      return group;
    });
  };
  if (SizeOf(out.dtype()) == sizeof(uint64_t)) {
    fill(low, range);
  } else {
    fill(static_cast<uint32_t>(low), static_cast<uint32_t>(range));
  }
}

// Turns logits into running totals of unnormalised probabilities. Those not finite have none.
void Cumulate(std::span<double> row) {
  double max = std::numeric_limits<double>::lowest();
  for (const double logit : row) {
    if (std::isfinite(logit)) max = std::max(max, logit);
  }
  double total = 0;
  for (double& logit : row) {
    if (std::isfinite(logit)) total += std::exp(logit - max);
    logit = total;
  }
}

}  // namespace

void FillUniform(const Philox& stream, Tensor& out) {
  Dispatch<kFloats | kHalves>(out.dtype(), [&]<typename T>() {
    FillGroups<T>(out, 10,
                  [stream](uint64_t index) { return Uniform<T>(stream.Skipped(index).Current()); });
  });
}

void FillNormal(const Philox& stream, Tensor& out) {
  if (out.dtype() == DType::kFloat) return FillNormalFloats(stream, out);
  FillGaussian(stream, out, false);
}

void FillTruncatedNormal(const Philox& stream, Tensor& out) { FillGaussian(stream, out, true); }

void FillBits(const Philox& stream, Tensor& out) { FillModulo(stream, 0, 0, out); }

void FillIntegers(const Philox& stream, int64_t low, int64_t high, Tensor& out) {
  if (out.size() == 0) return;
  Require(low < high, "minval must be less than maxval, but they are ", low, " and ", high);
  FillModulo(stream, low, static_cast<uint64_t>(high) - low, out);
}

void FillCategorical(const Philox& stream, const Tensor& logits, Tensor& out) {
  if (out.size() == 0) return;
  const int64_t classes = logits.dim(1);
  const int64_t samples = out.dim(1);
  ParallelFor(out.dim(0), 10.0 * classes + 30.0 * samples, [&](int64_t begin, int64_t end) {
    std::vector<double> totals(classes);
    RandomWords words(stream, 2 * begin * samples);
    for (int64_t row = begin; row < end; ++row) {
      Dispatch<kFloats | kHalves>(logits.dtype(), [&]<typename T>() {
        std::copy_n(logits.data<T>() + row * classes, classes, totals.begin());
      });
      Cumulate(totals);
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        const uint32_t high = words.Next();
        const double point = UnitDouble(high, words.Next()) * totals.back();
        const int64_t chosen = std::ranges::upper_bound(totals, point) - totals.begin();
        Dispatch<kIndices>(out.dtype(),
                           [&]<typename T>() { out.data<T>()[i] = static_cast<T>(chosen); });
      }
    }
  });
}

void ShuffleRows(const Philox& stream, const Tensor& value, Tensor& out) {
  if (value.size() == 0) return;
  const int64_t rows = value.rank() > 0 ? value.dim(0) : 1;
  const int64_t width = value.size() / rows;
  const size_t bytes = width * SizeOf(value.dtype());
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  RandomWords words(stream);
  for (int64_t i = 0; i + 1 < rows; ++i) std::swap(order[i], order[i + words.Next() % (rows - i)]);
  ParallelFor(rows, 5 + 0.1 * bytes, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      CopyElements(value.dtype(), out.data() + i * bytes, value.data() + order[i] * bytes, width);
    }
  });
}

}  // namespace tenon
