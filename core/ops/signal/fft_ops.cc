// Fourier transforms over the last one, two or three axes.
#include "core/ops/op.h"
#include "core/ops/signal/fourier_lines.h"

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
    for (const Dim length : lengths) lines_.emplace_back(length);
    if (variety_.real) spectrum_[spectrum_.rank() - 1] = Bins(lengths.dim(-1));
    if (variety_.inverse) scale_ = T(1) / static_cast<T>(lengths.num_elements());
  }

  void operator()(Step& s) {
    Tensor& out = s.output(0);
    if (s.input(0).size() == 0 || out.size() == 0) {
      ClearElements(out.dtype(), out.data(), out.size());
    } else if (variety_.real && variety_.inverse) {
      ToReal(s);
    } else {
      ToComplex(s.input(0), out.data<Complex>());
    }
    if (!variety_.inverse) return;
    for (T& part : std::span(out.data<T>(), out.bytes() / sizeof(T))) part *= scale_;
  }

 private:
  using Complex = std::complex<T>;
  using Worker = FourierLines<T>::Worker;

  int64_t NumLines() const { return spectrum_.Sub(0, -1).num_elements(); }

  void ToComplex(const Tensor& in, Complex* out) {
    const Dim width = spectrum_.dim(-1);
    lines_.back().ForEach(NumLines(), [&](int64_t line, Worker& worker) {
      const int64_t offset = LineOffset(line, spectrum_, in.shape());
      if (variety_.real) {
        worker.fourier.FromReal(in.data<T>() + offset, out + line * width);
      } else {
        worker.fourier.Transform(in.data<Complex>() + offset, out + line * width, variety_.inverse);
      }
    });
    TransformOuterAxes(out);
  }

  void ToReal(Step& s) {
    const Tensor& in = s.input(0);
    const Dim width = spectrum_.dim(-1);
    auto* spectrum = s.Scratch<Complex>(spectrum_.num_elements());
    for (int64_t line = NumLines() - 1; line >= 0; --line) {
      std::copy_n(in.data<Complex>() + LineOffset(line, spectrum_, in.shape()), width,
                  spectrum + line * width);
    }
    TransformOuterAxes(spectrum);
    lines_.back().ForEach(NumLines(), [&](int64_t line, Worker& worker) {
      worker.fourier.ToReal(spectrum + line * width, s.out<T>(0) + line * lines_.back().length());
    });
  }

  void TransformOuterAxes(Complex* data) {
    for (int i = 0; i + 1 < variety_.axes; ++i) {
      const AxisSplit split = spectrum_.SplitAt(spectrum_.rank() - variety_.axes + i);
      lines_[i].ForEach(split.outer * split.inner, [&](int64_t line, Worker& worker) {
        Complex* first =
            data + line / split.inner * split.length * split.inner + line % split.inner;
        for (int64_t j = 0; j < split.length; ++j) worker.in[j] = first[j * split.inner];
        worker.fourier.Transform(worker.in.data(), worker.out.data(), variety_.inverse);
        for (int64_t j = 0; j < split.length; ++j) first[j * split.inner] = worker.out[j];
      });
    }
  }

  Variety variety_;
  Shape spectrum_;  // The shape of the complex values that are used or made.
  T scale_ = 1;
  std::vector<FourierLines<T>> lines_;  // For each axis.
};

Kernel FftCpu(const BindContext& c) {
  const auto is_single = [](DType dtype) {
    return dtype == DType::kFloat || dtype == DType::kComplex64;
  };
  Require(is_single(c.dtype(0)) == is_single(c.output_dtype(0)), "cannot transform ", c.dtype(0),
          " to ", c.output_dtype(0), ", which has another precision");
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
