// Random numbers. Each distribution comes in up to three forms, which differ in where the stream
// comes from: the node's own state, a seed, or a key and a counter.
#include <mutex>
#include <random>

#include "core/ops/random/distributions.h"
#include "core/ops/state/handles.h"

namespace tenon {
namespace {

constexpr int32_t kPhiloxAlgorithm = 1;
constexpr int32_t kThreeFryAlgorithm = 2;
constexpr int32_t kAutomaticAlgorithm = 3;

enum class Form : uint8_t { kStateful, kSeeded, kKeyed };

Form FormOf(const OpContext& c) {
  if (c.attrs().Has("seed")) return Form::kStateful;
  return c.attrs().Has("Tseed") ? Form::kSeeded : Form::kKeyed;
}

void RequirePhilox(int64_t algorithm) {
  Require(algorithm == kPhiloxAlgorithm || algorithm == kAutomaticAlgorithm, "algorithm ",
          algorithm, " is not supported; use 1 (Philox) or 3 (automatic)");
}

// A stateful node's stream, which goes on from run to run.
class NodeStream {
 public:
  NodeStream(uint64_t seed, uint64_t seed2) : stream_{seed, 0, seed2} {
    if (seed != 0 || seed2 != 0) return;
    std::random_device device;
    stream_.key = Philox::Join(device(), device());
    stream_.counter_high = Philox::Join(device(), device());
  }

  Philox Reserve(uint64_t blocks) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(stream_, stream_.Skipped(blocks));
  }

 private:
  std::mutex mutex_;
  Philox stream_;
};

class StreamSource {
 public:
  explicit StreamSource(const BindContext& c) : form_(FormOf(c)) {
    if (form_ == Form::kStateful) {
      node_ = c.NodeState<NodeStream>(c.attrs().Int("seed"), c.attrs().Int("seed2"));
    } else {
      input_ = c.InputRange(form_ == Form::kSeeded ? "seed" : "key").begin;
    }
  }

  // A stateful node's next run starts `blocks` further on.
  Philox Get(const Step& s, uint64_t blocks) const {
    if (form_ == Form::kStateful) return node_->Reserve(blocks);
    if (form_ == Form::kSeeded) {
      const Indices seed(s.input(input_));
      return Philox::Scrambled(seed[0], seed[1]);
    }
    RequirePhilox(*s.in<int32_t>(input_ + 2));
    const auto* counter = s.in<uint64_t>(input_ + 1);
    return {*s.in<uint64_t>(input_), counter[0], counter[1]};
  }

 private:
  Form form_;
  int input_ = 0;
  std::shared_ptr<NodeStream> node_;
};

void CheckStreamInputs(const ShapeContext& c) {
  if (FormOf(c) == Form::kSeeded) {
    ShapeContext::Merge(c.InputWithRank(c.InputRange("seed").begin, 1)[0], 2,
                        "the seed's length and the required one");
  } else if (FormOf(c) == Form::kKeyed) {
    const int key = c.InputRange("key").begin;
    ShapeContext::Merge(c.InputWithRank(key, 1)[0], 1, "the key's length and the required one");
    const Dim counter = c.InputWithRank(key + 1, 1)[0];
    Require(!c.at_run_time() || counter >= 2, "counter needs 2 elements, but has ", counter);
    c.InputWithRank(key + 2, 0);
  }
}

void FillShape(ShapeContext& c) {
  CheckStreamInputs(c);
  const Shape shape = c.ShapeFromValue(0);
  Require(!c.at_run_time() || shape.is_fully_known(), "shape must not be negative, but is ", shape);
  c.SetOutput(0, shape);
}

void IntegersShape(ShapeContext& c) {
  c.InputWithRank(c.num_inputs() - 2, 0);
  c.InputWithRank(c.num_inputs() - 1, 0);
  FillShape(c);
}

template <void (*kFill)(const Philox&, Tensor&)>
Kernel FillCpu(const BindContext& c) {
  return [source = StreamSource(c)](Step& s) {
    kFill(source.Get(s, s.output(0).size() * kBlocksPerElement), s.output(0));
  };
}

Kernel IntegersCpu(const BindContext& c) {
  return [source = StreamSource(c)](Step& s) {
    const Indices low(s.input(s.num_inputs() - 2));
    const Indices high(s.input(s.num_inputs() - 1));
    FillIntegers(source.Get(s, s.output(0).size() * kBlocksPerElement), low[0], high[0],
                 s.output(0));
  };
}

void MultinomialShape(ShapeContext& c) {
  CheckStreamInputs(c);
  const Shape logits = c.InputWithRank(0, 2);
  c.InputWithRank(1, 0);
  const std::optional<int64_t> samples = c.IntValue(1);
  Require(samples.value_or(0) >= 0, "num_samples must not be negative, but is ",
          samples.value_or(0));
  Require(!c.at_run_time() || logits[1] > 0, "logits must have at least one class");
  c.SetOutput(0, {logits[0], samples.value_or(kUnknownDim)});
}

Kernel MultinomialCpu(const BindContext& c) {
  const Shape& shape = c.output_shape(0);
  const uint64_t reserved = (shape[1] + 3) / 4 * 4 * 2;  // As TensorFlow rounds; two words each.
  return [source = StreamSource(c), blocks = shape[0] * reserved * kBlocksPerElement](Step& s) {
    FillCategorical(source.Get(s, blocks), s.input(0), s.output(0));
  };
}

void ShuffleShape(ShapeContext& c) {
  CheckStreamInputs(c);
  c.SetOutput(0, c.Input(0));
}

Kernel ShuffleCpu(const BindContext& c) {
  const uint64_t words = c.shape(0).num_elements() > 1 ? c.shape(0)[0] - 1 : 0;
  return [source = StreamSource(c), blocks = (words + 3) / 4](Step& s) {
    ShuffleRows(source.Get(s, blocks), s.input(0), s.output(0));
  };
}

void KeyCounterShape(ShapeContext& c) {
  CheckStreamInputs(c);
  ScalarOutputs(c);
  c.SetOutput(0, {1});
  c.SetOutput(1, {2});
}

Kernel KeyCounterCpu(const BindContext& c) {
  return [source = StreamSource(c)](Step& s) {
    const Philox stream = source.Get(s, 0);
    *s.out<uint64_t>(0) = stream.key;
    s.out<uint64_t>(1)[0] = stream.counter_low;
    s.out<uint64_t>(1)[1] = stream.counter_high;
    if (s.num_outputs() > 2) *s.out<int32_t>(2) = kPhiloxAlgorithm;
  };
}

Kernel AlgorithmCpu(const BindContext& /*c*/) {
  return [](Step& s) { *s.out<int32_t>(0) = kPhiloxAlgorithm; };
}

// A generator's variable starts with the two halves of the counter, and then the key.
constexpr int64_t kStateSize = 3;

void SkipShape(ShapeContext& c) {
  c.InputWithRank(1, 0);
  c.InputWithRank(2, 0);
  if (c.num_outputs() > 0) c.SetOutput(0, {kStateSize});
}

Kernel SkipCpu(const BindContext& /*c*/) {
  return [](Step& s) {
    const int64_t algorithm = s.input(1).ToInt();
    if (algorithm == kThreeFryAlgorithm) Fail(Code::kUnimplemented, "ThreeFry is not supported");
    RequirePhilox(algorithm);
    VariableAt(s, 0, DType::kInt64).Update([&](Tensor& value) {
      Require(value.rank() == 1 && value.size() >= kStateSize, "the generator's state must be a ",
              "vector of at least ", kStateSize, " elements, but is ", value);
      auto* state = value.data<uint64_t>();
      if (s.num_outputs() > 0) std::copy_n(state, kStateSize, s.out<uint64_t>(0));
      const Philox next =
          Philox{state[2], state[0], state[1]}.Skipped(*s.in<uint64_t>(2) * kBlocksPerElement);
      state[0] = next.counter_low;
      state[1] = next.counter_high;
    });
  };
}

constexpr const char* kStatefulAttrs =
    "seed: int = 0; seed2: int = 0; dtype: {float16, bfloat16, float32, float64}; T: {int32, "
    "int64}";
constexpr const char* kSeededAttrs =
    "dtype: {float16, bfloat16, float32, float64} = float32; T: {int32, int64} = int32; Tseed: "
    "{int32, int64} = int64";
constexpr const char* kKeyedAttrs =
    "dtype: {float16, bfloat16, float32, float64} = float32; Tshape: {int32, int64} = int32";
constexpr const char* kSeedAttr = "Tseed: {int32, int64} = int64";

constexpr OpSpec kOps[] = {
    {.signature = "RandomUniform(shape: T) -> (output: dtype)",
     .attrs = kStatefulAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillUniform>,
     .effect = Effect::kOther,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomUniform(shape: T, seed: Tseed) -> (output: dtype)",
     .attrs = kSeededAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillUniform>,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomUniformV2(shape: Tshape, key: uint64, counter: uint64, alg: "
                  "int32) -> (output: dtype)",
     .attrs = kKeyedAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillUniform>,
     .value_inputs = "shape"},
    {.signature = "RandomStandardNormal(shape: T) -> (output: dtype)",
     .attrs = kStatefulAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillNormal>,
     .effect = Effect::kOther,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomNormal(shape: T, seed: Tseed) -> (output: dtype)",
     .attrs = kSeededAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillNormal>,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomNormalV2(shape: Tshape, key: uint64, counter: uint64, alg: "
                  "int32) -> (output: dtype)",
     .attrs = kKeyedAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillNormal>,
     .value_inputs = "shape"},
    {.signature = "TruncatedNormal(shape: T) -> (output: dtype)",
     .attrs = kStatefulAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillTruncatedNormal>,
     .effect = Effect::kOther,
     .value_inputs = "shape"},
    {.signature = "StatelessTruncatedNormal(shape: T, seed: Tseed) -> (output: dtype)",
     .attrs = kSeededAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillTruncatedNormal>,
     .value_inputs = "shape"},
    {.signature = "StatelessTruncatedNormalV2(shape: Tshape, key: uint64, counter: uint64, alg: "
                  "int32) -> (output: dtype)",
     .attrs = kKeyedAttrs,
     .shape = FillShape,
     .cpu = FillCpu<FillTruncatedNormal>,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomUniformFullInt(shape: T, seed: Tseed) -> (output: dtype)",
     .attrs = "dtype: {int32, int64, uint32, uint64} = uint64; T: {int32, int64} = int32; Tseed: "
              "{int32, int64, uint32, uint64} = int64",
     .shape = FillShape,
     .cpu = FillCpu<FillBits>,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomUniformFullIntV2(shape: Tshape, key: uint64, counter: uint64, "
                  "alg: int32) -> (output: dtype)",
     .attrs = "dtype: {int32, int64, uint32, uint64} = uint64; Tshape: {int32, int64} = int32",
     .shape = FillShape,
     .cpu = FillCpu<FillBits>,
     .value_inputs = "shape"},
    {.signature = "RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout)",
     .attrs = "seed: int = 0; seed2: int = 0; Tout: {int32, int64}; T: {int32, int64}",
     .shape = IntegersShape,
     .cpu = IntegersCpu,
     .effect = Effect::kOther,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype) "
                  "-> (output: dtype)",
     .attrs = "dtype: {int32, int64}; T: {int32, int64}; Tseed: {int32, int64} = int64",
     .shape = IntegersShape,
     .cpu = IntegersCpu,
     .value_inputs = "shape"},
    {.signature = "StatelessRandomUniformIntV2(shape: Tshape, key: uint64, counter: uint64, alg: "
                  "int32, minval: dtype, maxval: dtype) -> (output: dtype)",
     .attrs = "dtype: {int32, int64, uint32, uint64}; Tshape: {int32, int64} = int32",
     .shape = IntegersShape,
     .cpu = IntegersCpu,
     .value_inputs = "shape"},
    {.signature = "Multinomial(logits: T, num_samples: int32) -> (output: output_dtype)",
     .attrs =
         "seed: int = 0; seed2: int = 0; T: realnumbertype; output_dtype: {int32, int64} = int64",
     .shape = MultinomialShape,
     .cpu = MultinomialCpu,
     .effect = Effect::kOther,
     .value_inputs = "num_samples"},
    {.signature = "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> (output: "
                  "output_dtype)",
     .attrs =
         "T: realnumbertype; Tseed: {int32, int64} = int64; output_dtype: {int32, int64} = int64",
     .shape = MultinomialShape,
     .cpu = MultinomialCpu,
     .value_inputs = "num_samples"},
    {.signature = "RandomShuffle(value: T) -> (output: T)",
     .attrs = "seed: int = 0; seed2: int = 0; T: type",
     .shape = ShuffleShape,
     .cpu = ShuffleCpu,
     .effect = Effect::kOther},
    {.signature =
         "StatelessShuffle(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T)",
     .attrs = "T: type",
     .shape = ShuffleShape,
     .cpu = ShuffleCpu},
    {.signature = "StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64)",
     .attrs = kSeedAttr,
     .shape = KeyCounterShape,
     .cpu = KeyCounterCpu},
    {.signature = "StatelessRandomGetKeyCounterAlg(seed: Tseed) -> (key: uint64, counter: uint64, "
                  "alg: int32)",
     .attrs = kSeedAttr,
     .shape = KeyCounterShape,
     .cpu = KeyCounterCpu},
    {.signature = "StatelessRandomGetAlg() -> (alg: int32)",
     .shape = ScalarOutputs,
     .cpu = AlgorithmCpu},
    {.signature = "RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> (value: int64)",
     .shape = SkipShape,
     .cpu = SkipCpu,
     .effect = Effect::kWritesVariables},
    {.signature = "RngSkip(resource: resource, algorithm: int64, delta: int64) -> ()",
     .shape = SkipShape,
     .cpu = SkipCpu,
     .effect = Effect::kWritesVariables},
};

}  // namespace

OpList RandomOps() { return kOps; }

}  // namespace tenon
