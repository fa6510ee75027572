#include "core/cpu/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/cpu/packing.h"

namespace tenon {
namespace {

constexpr int64_t kMaxLength = int64_t{1} << 28;
constexpr int64_t kMaxGroupWidth = 16;
// Keeps a group in the second-level cache. Long lines fill vectors by themselves.
constexpr int64_t kMaxGroupBytes = 256 << 10;
constexpr int64_t kPointsPerTask = 8192;

// exp(-2 pi i k / n) for k >= 0, exact at the quarter turns.
std::complex<double> Root(int64_t k, int64_t n) {
  const double rest = static_cast<double>(4 * k % n) / static_cast<double>(n);
  std::complex<double> root = std::polar(1.0, -std::numbers::pi / 2 * rest);
  for (int64_t i = 4 * k / n % 4; i > 0; --i) root = {root.imag(), -root.real()};
  return root;
}

// Eights come first, because each pass widens the next one's vectors by its radix.
std::vector<int64_t> Radices(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 8 == 0 && length % 32 != 16; length /= 8) radices.push_back(8);
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t factor = 2; factor * factor <= length; ++factor) {
    for (; length % factor == 0; length /= factor) radices.push_back(factor);
  }
  if (length > 1) radices.push_back(length);
  return radices;
}

// Visits a few points of each line in turn, so that both sides of a transposition stay in cache.
template <typename Visit>
void ForEachPoint(int64_t points, int64_t lines, const Visit& visit) {
  constexpr int64_t kRun = 8;
  int64_t first = 0;
  for (; first + kRun <= points; first += kRun) {
    for (int64_t line = 0; line < lines; ++line) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kRun; ++i) visit(first + i, line);
    }
  }
  for (; first < points; ++first) {
    for (int64_t line = 0; line < lines; ++line) visit(first, line);
  }
}

}  // namespace

// Lines side by side, as an array [points, width], and room for the next step's results.
template <typename T>
class Fourier<T>::Group {
 public:
  Group(int64_t width, T* scratch, int64_t size)
      : width(width),
        now{scratch, scratch + size / 4},
        next_{scratch + size / 2, scratch + size / 4 * 3} {}

  template <typename Arguments>
  void Apply(void (*step)(const Arguments&, Planes<T>, Planes<T>), const Arguments& arguments) {
    step(arguments, now, next_);
    std::swap(now, next_);
  }
  void Multiply(const std::vector<Complex>& factors) {
    Apply(Butterflies<T>::Multiply, {factors.data(), std::ssize(factors), width});
  }
  void Fold(const std::vector<Complex>& factors) {
    Apply(Butterflies<T>::Fold, {factors.data(), std::ssize(factors), width});
  }
  // Doing this before and after a forward transform makes it the inverse one.
  void SwapParts() { std::swap(now.real, now.imag); }

  void Read(const Line* lines, int64_t points, int64_t step) {
    Butterflies<T>::Read({lines, width, points, step}, now);
  }
  void Write(const Line* lines, int64_t points, int64_t step, T scale) const {
    Butterflies<T>::Write({lines, width, points, step}, now, scale);
  }
  void Clear(T* plane, int64_t begin, int64_t end) const {
    std::fill(plane + begin * width, plane + end * width, 0);
  }
  void CopyPoint(int64_t from, int64_t to, T imag_sign) {
    for (int64_t line = 0; line < width; ++line) {
      now.real[to * width + line] = now.real[from * width + line];
      now.imag[to * width + line] = now.imag[from * width + line] * imag_sign;
    }
  }

  const int64_t width;
  Planes<T> now;

 private:
  Planes<T> next_;
};

template <typename T>
Fourier<T>::Fourier(int64_t length, FourierKind kind)
    : length_(length),
      kind_(kind),
      points_(kind.real && length % 2 == 0 ? length / 2 : length),
      padded_(points_) {
  if (length > kMaxLength) {
    Fail(Code::kUnimplemented, "a transform's length must be at most ", kMaxLength, ", but is ",
         length);
  }
  for (int64_t k = 0; points_ < length && k <= points_; ++k) {
    const Complex root(Root(k, length));
    fold_factors_.emplace_back(root.imag(), kind.inverse ? root.real() : -root.real());
  }
  radices_ = Radices(points_);
  if (points_ > 1 && radices_.back() > FourierPass<T>::kMaxRadix) {
    padded_ = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * points_));
    radices_ = Radices(padded_);
  }
  roots_.resize(padded_);
  for (int64_t k = 0; k < padded_; ++k) roots_[k] = Complex(Root(k, padded_));
  if (padded_ > points_) PlanConvolution();
}

template <typename T>
void Fourier<T>::PlanConvolution() {
  std::vector<T> scratch(GroupSize(1));
  Group group(1, scratch.data(), std::ssize(scratch));
  for (int64_t i = 0; i < points_; ++i) {
    chirp_.emplace_back(Root(i * i, 2 * points_));
    const Complex tap = std::conj(chirp_[i]) / static_cast<T>(padded_);
    group.now.real[i] = tap.real();
    group.now.imag[i] = tap.imag();
    if (i > 0) group.CopyPoint(i, padded_ - i, 1);
  }
  RunPasses(group);
  for (int64_t i = 0; i < padded_; ++i) filter_.emplace_back(group.now.real[i], group.now.imag[i]);
}

template <typename T>
int64_t Fourier<T>::GroupWidth(int64_t lines) const {
  const auto fitting =
      static_cast<int64_t>(std::bit_floor(kMaxGroupBytes / (4 * sizeof(T) * padded_)));
  return std::clamp<int64_t>(std::min(lines, fitting), 1, kMaxGroupWidth);
}

template <typename T>
int64_t Fourier<T>::GroupSize(int64_t lines) const {
  // Without the gap, the four planes would often compete for the same sets of the cache.
  constexpr int64_t kGap = 272;
  return 4 * (RoundUp((padded_ + 1) * GroupWidth(lines), 16) + kGap);
}

template <typename T>
int64_t Fourier<T>::ScratchSize(int64_t lines) const {
  return GroupSize(lines) * (lines > GroupWidth(lines) ? ThreadLimit() : 1);
}

template <typename T>
void Fourier<T>::RunPasses(Group& group) const {
  int64_t done = 1;
  for (const int64_t radix : radices_) {
    group.Apply(Butterflies<T>::RunPass,
                {radix, padded_ / done / radix, done * group.width, roots_.data(), done});
    done *= radix;
  }
}

template <typename T>
void Fourier<T>::Transform(Group& group) const {
  if (kind_.inverse) group.SwapParts();
  if (padded_ > points_) {
    group.Multiply(chirp_);
    group.Clear(group.now.real, points_, padded_);
    group.Clear(group.now.imag, points_, padded_);
    RunPasses(group);
    group.Multiply(filter_);
    group.SwapParts();
    RunPasses(group);
    group.SwapParts();
    group.Multiply(chirp_);
  } else {
    RunPasses(group);
  }
  if (kind_.inverse) group.SwapParts();
}

template <typename T>
void Fourier<T>::RunGroup(Group& group, const Line* lines, int64_t step) const {
  const T scale = kind_.inverse ? 1 / static_cast<T>(length_) : 1;
  const int64_t bins = length_ / 2 + 1;
  const int64_t width = group.width;
  if (!kind_.real) {
    group.Read(lines, points_, step);
    Transform(group);
    group.Write(lines, points_, step, scale);
  } else if (points_ < length_ && !kind_.inverse) {
    group.Read(lines, points_, 1);
    Transform(group);
    group.CopyPoint(0, points_, 1);
    group.Fold(fold_factors_);
    group.Write(lines, bins, 1, 0.5);
  } else if (points_ < length_) {
    group.Read(lines, bins, 1);
    group.Clear(group.now.imag, 0, 1);
    group.Clear(group.now.imag, points_, bins);
    group.Fold(fold_factors_);
    Transform(group);
    group.Write(lines, points_, 1, scale);
  } else if (!kind_.inverse) {
    ForEachPoint(points_, width, [&](int64_t i, int64_t line) {
      group.now.real[i * width + line] = lines[line].in[i];
    });
    group.Clear(group.now.imag, 0, points_);
    Transform(group);
    group.Write(lines, bins, 1, 1);
  } else {
    group.Read(lines, bins, 1);
    group.Clear(group.now.imag, 0, 1);
    for (int64_t i = bins; i < points_; ++i) group.CopyPoint(points_ - i, i, -1);
    Transform(group);
    ForEachPoint(points_, width, [&](int64_t i, int64_t line) {
      lines[line].out[i] = group.now.real[i * width + line] * scale;
    });
  }
}

template <typename T>
void Fourier<T>::Run(int64_t lines, int64_t step, FunctionRef<Line(int64_t)> locate,
                     T* scratch) const {
  const int64_t width = GroupWidth(lines);
  const int64_t size = GroupSize(lines);
  const int64_t share = RoundUp(kPointsPerTask / padded_ + 1, width);
  const auto run_share = [&](int64_t task, int worker) {
    const int64_t end = std::min(lines, (task + 1) * share);
    for (int64_t first = task * share; first < end; first += width) {
      Group group(std::min(width, end - first), scratch + worker * size, size);
      Line members[kMaxGroupWidth];
      for (int64_t i = 0; i < group.width; ++i) members[i] = locate(first + i);
      RunGroup(group, members, step);
    }
  };
  if (lines <= share) return run_share(0, 0);
  ParallelTasks((lines + share - 1) / share, run_share);
}

template class Fourier<float>;
template class Fourier<double>;

}  // namespace tenon
