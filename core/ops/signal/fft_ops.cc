// Fourier transforms over the last one, two or three axes.
#include "core/cpu/fourier.h"
#include "core/ops/op.h"

namespace tenon {
namespace {

// What an op's name says: "IRFFT2D" is inverse and real, over two axes.
struct Variety {
  explicit Variety(const OpContext& c)
      : inverse(c.op_name().starts_with('I')),
        real(c.num_inputs() > 1),
        axes(c.op_name().ends_with('D') ? c.op_name().end()[-2] - '0' : 1) {}

  bool inverse;
  bool real;
  int axes;
};

Dim Bins(Dim length) { return length == 0 ? 0 : length / 2 + 1; }

void FftShape(ShapeContext& c) {
  const Variety variety(c);
  Shape shape = c.InputWithMinRank(0, variety.axes);
  if (variety.real) {
    ShapeContext::Merge(c.InputWithRank(1, 1)[0], variety.axes,
                        "the size of fft_length and the number of axes");
    const std::optional<std::vector<int64_t>> lengths = c.IntValues(1);
    for (int i = 0; i < variety.axes && shape.has_rank(); ++i) {
      Dim& dim = shape[shape.rank() - variety.axes + i];
      if (!lengths) {
        dim = kUnknownDim;
        continue;
      }
      const Dim length = (*lengths)[i];
      Require(length >= 0, "fft_length must not be negative, but is ", *lengths);
      const Dim bins = i == variety.axes - 1 ? Bins(length) : length;
      const Dim needed = variety.inverse ? bins : length;
      Require(!c.at_run_time() || dim == 0 || dim >= needed, "fft_length ", *lengths, " needs ",
              needed, " elements along its axis ", i, ", but the input has shape ", c.Input(0));
      dim = variety.inverse ? length : bins;
    }
  }
  c.SetOutput(0, shape);
}

// Where line `line` of the box `part` starts, when the box lies at the origin of `whole`.
int64_t LineOffset(int64_t line, const Shape& part, const Shape& whole) {
  int64_t offset = 0;
  int64_t stride = whole[whole.rank() - 1];
  for (int axis = part.rank() - 2; axis >= 0; stride *= whole[axis--]) {
    offset += line % part[axis] * stride;
    line /= part[axis];
  }
  return offset;
}

template <typename T>
class FftKernel {
 public:
  explicit FftKernel(const BindContext& c) : variety_(c), spectrum_(c.output_shape(0)) {
    const Shape lengths =
        variety_.real ? Shape(c.value(1).ToInts()) : spectrum_.Sub(-variety_.axes);
    for (int i = 0; i < variety_.axes; ++i) {
      const bool real = variety_.real && i == variety_.axes - 1;
      axes_.emplace_back(lengths[i], FourierKind{.real = real, .inverse = variety_.inverse});
    }
    if (variety_.real) spectrum_[spectrum_.rank() - 1] = Bins(lengths.dim(-1));
  }

  void operator()(Step& s) const {
    const Tensor& in = s.input(0);
    const int64_t width = spectrum_.dim(-1);
    const int64_t lines = spectrum_.num_elements() / width;
    const int64_t in_parts = variety_.real && !variety_.inverse ? 1 : 2;
    const auto in_line = [&](int64_t line) {
      return s.in<T>(0) + in_parts * LineOffset(line, spectrum_, in.shape());
    };
    const int64_t out_width = s.output(0).bytes() / sizeof(T) / lines;
    const auto run_last_axis = [&](FunctionRef<const T*(int64_t)> source, T* scratch) {
      axes_.back().Run(
          lines, 1,
          [&](int64_t line) { return Line{source(line), s.out<T>(0) + line * out_width}; },
          scratch);
    };
    // A real signal comes out of the last axis, so the others go first, on a copy.
    const bool copies = variety_.real && variety_.inverse && variety_.axes > 1;
    const int64_t work = ScratchSize();
    T* scratch = s.Scratch<T>(work + (copies ? 2 * spectrum_.num_elements() : 0));
    if (!copies) {
      run_last_axis(in_line, scratch);
      return RunOuterAxes(s.out<T>(0), scratch);
    }
    const auto copied_line = [&](int64_t line) { return scratch + work + 2 * line * width; };
    for (int64_t line = 0; line < lines; ++line) {
      std::copy_n(in_line(line), 2 * width, copied_line(line));
    }
    RunOuterAxes(copied_line(0), scratch);
    run_last_axis(copied_line, scratch);
  }

 private:
  using Line = Fourier<T>::Line;

  AxisSplit Split(int i) const { return spectrum_.SplitAt(spectrum_.rank() - variety_.axes + i); }

  int64_t ScratchSize() const {
    int64_t size = 0;
    for (int i = 0; i < variety_.axes; ++i) {
      const AxisSplit split = Split(i);
      size = std::max(size, axes_[i].ScratchSize(split.outer * split.inner));
    }
    return size;
  }

  void RunOuterAxes(T* data, T* scratch) const {
    for (int i = 0; i + 1 < variety_.axes; ++i) {
      const AxisSplit split = Split(i);
      const auto locate = [&](int64_t line) {
        T* first =
            data + 2 * (line / split.inner * split.length * split.inner + line % split.inner);
        return Line{first, first};
      };
      axes_[i].Run(split.outer * split.inner, split.inner, locate, scratch);
    }
  }

  Variety variety_;
  Shape spectrum_;  // The shape of the complex values that are used or made.
  std::vector<Fourier<T>> axes_;
};

Kernel FftCpu(const BindContext& c) {
  const auto is_single = [](DType dtype) {
    return dtype == DType::kFloat || dtype == DType::kComplex64;
  };
  Require(is_single(c.dtype(0)) == is_single(c.output_dtype(0)), "cannot transform ", c.dtype(0),
          " to ", c.output_dtype(0), ", which has another precision");
  if (c.shape(0).num_elements() == 0 || c.output_shape(0).num_elements() == 0) {
    return [](Step& s) { ClearElements(s.output(0).dtype(), s.out(0), s.output(0).size()); };
  }
  if (is_single(c.dtype(0))) return FftKernel<float>(c);
  return FftKernel<double>(c);
}

constexpr OpSpec ComplexFft(const char* signature) {
  return {.signature = signature,
          .attrs = "Tcomplex: {complex64, complex128} = complex64",
          .shape = FftShape,
          .cpu = FftCpu};
}

constexpr OpSpec RealFft(const char* signature) {
  return {
      .signature = signature,
      .attrs = "Treal: {float32, float64} = float32; Tcomplex: {complex64, complex128} = complex64",
      .shape = FftShape,
      .cpu = FftCpu,
      .value_inputs = "fft_length"};
}

constexpr OpSpec kOps[] = {
    ComplexFft("FFT(input: Tcomplex) -> (output: Tcomplex)"),
    ComplexFft("FFT2D(input: Tcomplex) -> (output: Tcomplex)"),
    ComplexFft("FFT3D(input: Tcomplex) -> (output: Tcomplex)"),
    ComplexFft("IFFT(input: Tcomplex) -> (output: Tcomplex)"),
    ComplexFft("IFFT2D(input: Tcomplex) -> (output: Tcomplex)"),
    ComplexFft("IFFT3D(input: Tcomplex) -> (output: Tcomplex)"),
    RealFft("RFFT(input: Treal, fft_length: int32) -> (output: Tcomplex)"),
    RealFft("RFFT2D(input: Treal, fft_length: int32) -> (output: Tcomplex)"),
    RealFft("RFFT3D(input: Treal, fft_length: int32) -> (output: Tcomplex)"),
    RealFft("IRFFT(input: Tcomplex, fft_length: int32) -> (output: Treal)"),
    RealFft("IRFFT2D(input: Tcomplex, fft_length: int32) -> (output: Treal)"),
    RealFft("IRFFT3D(input: Tcomplex, fft_length: int32) -> (output: Treal)"),
};

}  // namespace

OpList FftOps() { return kOps; }

}  // namespace tenon
