#include "core/ops/array/indexing.h"
#include "core/ops/text/hashes.h"
#include "core/ops/text/strings.h"

namespace tenon {
namespace {

template <typename Hash>
Kernel BucketKernel(const BindContext& c, Hash hash) {
  const uint64_t buckets = c.attrs().Int("num_buckets");
  Require(buckets > 0, "num_buckets must be positive");
  return [buckets, hash](Step& s) {
    const auto* in = s.in<TString>(0);
    auto* out = s.out<uint64_t>(0);
    ParallelFor(s.input(0).size(), 8, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = hash(in[i]) % buckets;
    });
  };
}

Kernel FastBucketCpu(const BindContext& c) {
  return BucketKernel(c, [](std::string_view text) { return Fingerprint(text); });
}

Kernel StrongBucketCpu(const BindContext& c) {
  const std::span<const int64_t> key = c.attrs().Ints("key");
  Require(key.size() == 2, "key must have 2 elements, but has ", key.size());
  return BucketKernel(c, [key](std::string_view text) { return KeyedHash(key[0], key[1], text); });
}

void FingerprintShape(ShapeContext& c) {
  const Dim rows = c.InputWithMinRank(0, 1).dim(0);
  c.InputWithRank(1, 0);
  const Tensor* method = c.Value(1);
  if (method != nullptr) {
    const std::string_view name = method->scalar<TString>();
    Require(name == "farmhash64", "the only method is \"farmhash64\", but got ", Quoted{name});
  }
  c.SetOutput(0, {rows, method != nullptr ? Dim{sizeof(uint64_t)} : kUnknownDim});
}

void FingerprintRows(Step& s) {
  const Tensor& data = s.input(0);
  Require(IsPlain(data.dtype()) || data.dtype() == DType::kString, "cannot fingerprint ", data);
  const int64_t rows = data.dim(0);
  const int64_t row_size = data.size() / rows;
  const char* bytes = data.data<char>();
  size_t row_bytes = data.bytes() / rows;
  if (data.dtype() == DType::kString) {
    // A row of several strings is represented by their fingerprints.
    auto* each = row_size == 1 ? s.out<uint64_t>(0) : s.Scratch<uint64_t>(data.size());
    for (int64_t i = 0; i < data.size(); ++i) each[i] = Fingerprint(data.data<TString>()[i]);
    if (row_size == 1) return;
    bytes = reinterpret_cast<const char*>(each);
    row_bytes = row_size * sizeof(uint64_t);
  }
  for (int64_t row = 0; row < rows; ++row) {
    s.out<uint64_t>(0)[row] = Fingerprint({bytes + row * row_bytes, row_bytes});
  }
}

constexpr OpSpec kOps[] = {
    {.signature = "StringToHashBucket(string_tensor: string) -> (output: int64)",
     .attrs = "num_buckets: int >= 1",
     .shape = SameShapeAsInput,
     .cpu = [](const BindContext& c) { return BucketKernel(c, MurmurHash); }},
    {.signature = "StringToHashBucketFast(input: string) -> (output: int64)",
     .attrs = "num_buckets: int >= 1",
     .shape = SameShapeAsInput,
     .cpu = FastBucketCpu},
    {.signature = "StringToHashBucketStrong(input: string) -> (output: int64)",
     .attrs = "num_buckets: int >= 1; key: list(int)",
     .shape = SameShapeAsInput,
     .cpu = StrongBucketCpu},
    {.signature = "Fingerprint(data: T, method: string) -> (fingerprint: uint8)",
     .attrs = "T: type",
     .shape = FingerprintShape,
     .cpu = Always<FingerprintRows>,
     .value_inputs = "method"},
};

}  // namespace

OpList StringHashOps() { return kOps; }

}  // namespace tenon
