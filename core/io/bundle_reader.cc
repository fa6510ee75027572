#include "core/io/bundle_reader.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "core/base/file_kind.h"
#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/graph/proto_convert.h"
#include "core/io/crc32c.h"
#include "core/io/tensor_slice.h"
#include "proto/checkpoint.pb.h"

namespace tenon {

// A tensor's place in a data file, checked against the file's size.
struct BundleReader::Stored : EntryReader::Place {
  Tensor value = {};
  const Stored* original = nullptr;  // Another that has the same checksum.
};

namespace {

// A chunk is checked while it is still in the second-level cache.
constexpr int64_t kChunkBytes = 192 << 10;
// A portion is what one thread takes at a time: whole huge pages, so that no two fault the same
// one.
constexpr int64_t kPortionBytes = 4 << 20;
// Below this, waking another thread costs more than it saves.
constexpr int64_t kParallelBytes = 2 << 20;
// More data files than this are opened only when they are read.
constexpr int kMaxEarlyShards = 64;

struct Portion {
  size_t tensor;
  int64_t begin;
  int64_t end;
  uint32_t result = 0;
};

// Cuts tensors of the given sizes into portions, and runs `work` on each.
std::vector<Portion> ForEachPortion(std::span<const int64_t> sizes,
                                    FunctionRef<uint32_t(const Portion&, int worker)> work) {
  std::vector<Portion> portions;
  int64_t total = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (int64_t begin = 0; begin < sizes[i]; begin += kPortionBytes) {
      portions.push_back({i, begin, std::min(begin + kPortionBytes, sizes[i])});
    }
    total += sizes[i];
  }
  if (total < kParallelBytes) {
    for (Portion& portion : portions) portion.result = work(portion, 0);
  } else {
    ParallelTasks(std::ssize(portions),
                  [&](int64_t i, int worker) { portions[i].result = work(portions[i], worker); });
  }
  return portions;
}

}  // namespace

// A writer replaces the index before it touches the data files that the old one names. So if the
// index is still in place once they are open, they belong to it, whatever is saved later.
BundleIndex BundleReader::OpenFiles() {
  for (int attempt = 0;; ++attempt) {
    const TableReader table(BundleIndexPath(prefix_));
    BundleIndex index(table);
    shards_.clear();
    for (int shard = 0; shard < std::min(index.num_shards, kMaxEarlyShards); ++shard) {
      try {
        shards_.emplace(shard, File::OpenToRead(BundleDataPath(prefix_, shard, index.num_shards)));
      } catch (const Error&) {
        continue;  // It is reported if a tensor needs it.
      }
    }
    if (table.file().IsStillAtPath() || attempt == 100) return index;
  }
}

std::optional<StoredTensor> BundleReader::Find(std::string_view name) const {
  if (!index_.entries.contains(name)) return std::nullopt;
  const proto::BundleEntryProto entry = index_.Entry(name);
  return {{DTypeFromNumber(entry.dtype()), FromProto(entry.shape())}};
}

std::vector<std::string_view> BundleReader::Names() const {
  std::vector<std::string_view> names;
  for (const auto& [key, entry] : index_.entries) {
    if (!key.starts_with('\0')) names.push_back(key);
  }
  return names;
}

BundleReader::Stored BundleReader::Locate(std::string_view name,
                                          const proto::BundleEntryProto& entry) {
  const DType dtype = DTypeFromNumber(entry.dtype());
  if (dtype == DType::kInvalid || (!IsPlain(dtype) && dtype != DType::kString)) {
    Fail(Code::kUnimplemented, "stored tensors of dtype ", dtype, " are not supported");
  }
  Shape shape = FromProto(entry.shape());
  if (!shape.is_fully_known() ||
      (IsPlain(dtype) && CheckedMultiply(shape.num_elements(), SizeOf(dtype)) != entry.size())) {
    Fail(Code::kDataLoss, "'", index_.path, "' is damaged: it gives ", entry.size(), " bytes to ",
         dtype, shape);
  }
  const int shard = entry.shard_id();
  if (!shards_.contains(shard)) {
    shards_.emplace(shard, File::OpenToRead(BundleDataPath(prefix_, shard, index_.num_shards)));
  }
  const File& file = shards_.at(shard);
  if (entry.size() > 0 && entry.size() > file.Size() - entry.offset()) {
    FailIfForeign(file, Code::kOutOfRange);
    Fail(Code::kOutOfRange, "'", file.path(), "' is cut short: it has ", file.Size(),
         " bytes, but the tensor takes ", entry.size(), " from offset ", entry.offset());
  }
  return {{std::string(name), dtype, std::move(shape), &file, entry.offset(), entry.size(),
           entry.crc32c()}};
}

void BundleReader::ReadPlain(std::span<Stored*> tensors) {
  std::vector<int64_t> sizes;
  for (Stored* stored : tensors) {
    stored->value = Tensor::Lasting(stored->dtype, stored->shape);
    sizes.push_back(stored->size);
  }
  const std::vector<Portion> portions =
      ForEachPortion(sizes, [&](const Portion& portion, int /*worker*/) {
        Stored& stored = *tensors[portion.tensor];
        uint32_t crc = 0;
        for (int64_t at = portion.begin; at < portion.end; at += kChunkBytes) {
          const size_t bytes = std::min(kChunkBytes, portion.end - at);
          char* chunk = stored.value.data<char>() + at;
          stored.file->ReadAt(stored.offset + at, bytes, chunk);
          crc = Crc32c({chunk, bytes}, crc);
        }
        return crc;
      });
  std::vector<uint32_t> crcs(tensors.size());
  for (const Portion& portion : portions) {
    crcs[portion.tensor] =
        JoinCrc32c(crcs[portion.tensor], portion.result, portion.end - portion.begin);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i]->Verify(crcs[i]);
    if (tensors[i]->dtype != DType::kBool) continue;
    for (uint8_t& flag : tensors[i]->value.values<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
}

// Keras 3 can store every weight twice. Equal checksums only suggest equal bytes, so each likely
// copy is compared with its original, through a small buffer.
void BundleReader::ReadPlainOnce(std::span<Stored> tensors) {
  std::map<std::tuple<uint32_t, int64_t, DType>, const Stored*> seen;
  std::vector<Stored*> originals;
  std::vector<Stored*> copies;
  std::vector<int64_t> sizes;
  for (Stored& stored : tensors) {
    const auto [first, is_new] =
        seen.try_emplace({stored.masked_crc, stored.size, stored.dtype}, &stored);
    (is_new ? originals : copies).push_back(&stored);
    if (is_new) continue;
    stored.original = first->second;
    sizes.push_back(stored.size);
  }
  ReadPlain(originals);
  if (copies.empty()) return;

  const Memory buffers(ThreadLimit() * kChunkBytes);
  const std::vector<Portion> portions =
      ForEachPortion(sizes, [&](const Portion& portion, int worker) {
        const Stored& copy = *copies[portion.tensor];
        std::byte* chunk = buffers.data() + worker * kChunkBytes;
        for (int64_t at = portion.begin; at < portion.end; at += kChunkBytes) {
          const size_t bytes = std::min(kChunkBytes, portion.end - at);
          copy.file->ReadAt(copy.offset + at, bytes, chunk);
          if (std::memcmp(chunk, copy.original->value.data() + at, bytes) != 0) return 1U;
        }
        return 0U;
      });
  for (const Portion& portion : portions) {
    if (portion.result != 0) copies[portion.tensor]->original = nullptr;
  }
  std::vector<Stored*> different;
  for (Stored* copy : copies) {
    if (copy->original == nullptr) {
      different.push_back(copy);
    } else {
      copy->value = copy->original->value.Reshaped(copy->shape);
    }
  }
  ReadPlain(different);
}

Tensor BundleReader::ReadOne(std::string_view name, const proto::BundleEntryProto& entry) {
  Stored stored = Locate(name, entry);
  if (IsPlain(stored.dtype)) {
    Stored* only[] = {&stored};
    ReadPlain(only);
    return stored.value;
  }
  EntryReader strings(stored);
  return strings.Next(strings.rows_left()).Reshaped(stored.shape);
}

// Neighbouring requests mostly share stored parts, so `recent` keeps the last one read.
Tensor BundleReader::ReadSlice(const TensorRequest& request, const proto::BundleEntryProto& entry,
                               Parts& recent) {
  const TensorSlice whole = TensorSlice::Whole(FromProto(entry.shape()));
  const TensorSlice wanted = request.slice.empty() ? whole : TensorSlice::Parse(request.slice);
  std::vector<TensorSlice> parts;
  for (const auto& part : entry.slices()) {
    parts.push_back(TensorSlice::FromMessage(part, whole.full_shape()));
  }
  if (parts.empty()) parts.push_back(whole);
  return wanted.Assemble(DTypeFromNumber(entry.dtype()), parts, [&](size_t i) {
    const std::string key =
        entry.slices().empty() ? std::string(request.name) : parts[i].Key(request.name);
    if (!recent.contains(key)) {
      recent.clear();
      recent[key] = ReadOne(request.name, index_.Entry(key));
    }
    return recent[key];
  });
}

proto::BundleEntryProto BundleReader::EntryFor(const TensorRequest& request) const {
  proto::BundleEntryProto entry = index_.Entry(request.name);
  const DType dtype = DTypeFromNumber(entry.dtype());
  Require(request.dtype == DType::kInvalid || request.dtype == dtype, "expected ", request.dtype,
          ", but '", index_.path, "' has ", dtype);
  return entry;
}

std::vector<TensorSlice> BundleReader::SlicesOf(std::string_view name) const {
  const proto::BundleEntryProto entry = index_.Entry(name);
  std::vector<TensorSlice> slices;
  for (const auto& slice : entry.slices()) {
    slices.push_back(TensorSlice::FromMessage(slice, FromProto(entry.shape())));
  }
  return slices;
}

EntryReader BundleReader::Open(const TensorRequest& request) try {
  proto::BundleEntryProto entry = EntryFor(request);
  if (!entry.slices().empty()) {
    Require(!request.slice.empty(), "it is stored in slices, which are read one at a time");
    entry = index_.Entry(TensorSlice::Parse(request.slice).Key(request.name));
  } else if (!request.slice.empty()) {
    Require(TensorSlice::Parse(request.slice).is_whole(), "it is not stored in slices");
  }
  return EntryReader(Locate(request.name, entry));
} catch (Error& error) {
  error.AddContext(StrCat("reading '", request.name, "'"));
  throw;
}

std::vector<Tensor> BundleReader::Read(std::span<const TensorRequest> requests) {
  std::vector<Tensor> tensors(requests.size());
  std::vector<Stored> plain;
  Parts recent;
  for (size_t i = 0; i < requests.size(); ++i) {
    const TensorRequest& request = requests[i];
    try {
      const proto::BundleEntryProto entry = EntryFor(request);
      const DType dtype = DTypeFromNumber(entry.dtype());
      if (!request.slice.empty() || !entry.slices().empty()) {
        tensors[i] = ReadSlice(request, entry, recent);
      } else if (IsPlain(dtype)) {
        plain.push_back(Locate(request.name, entry));
      } else {
        tensors[i] = ReadOne(request.name, entry);
      }
    } catch (Error& error) {
      error.AddContext(StrCat("reading '", request.name, "'"));
      throw;
    }
  }
  recent.clear();
  ReadPlainOnce(plain);
  auto next = plain.begin();
  for (Tensor& tensor : tensors) {
    if (!tensor) tensor = std::move(next++->value);
  }
  return tensors;
}

}  // namespace tenon
