#include "core/embedding/disk_tier.h"

#include <farmhash.h>
#include <fcntl.h>
#include <lmdb.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/embedding/scratch_file.h"

namespace tenon::embedding {
namespace {

// The group, the number and, since LMDB's keys are short, a second hash in place of any text.
class StoredKey {
 public:
  explicit StoredKey(const Key& key) {
    Append(GroupOf(key.number), 2);
    Append(static_cast<uint64_t>(key.number) ^ (uint64_t{1} << 63), 8);
    if (!key.text.empty()) Append(util::Hash64WithSeed(key.text.data(), key.text.size(), 1), 8);
  }
  MDB_val value() { return {size_, bytes_.data()}; }
  friend auto operator<=>(const StoredKey&, const StoredKey&) = default;

 private:
  void Append(uint64_t bits, int bytes) {
    while (bytes-- > 0) bytes_[size_++] = static_cast<uint8_t>(bits >> (8 * bytes));
  }

  std::array<uint8_t, 18> bytes_{};
  size_t size_ = 0;
};

// Then the key's text, and the values.
struct Prefix {
  DiskTier::Header header;
  int64_t number;
  uint64_t text_bytes;
};

DiskTier::Row Decode(const MDB_val& stored) {
  Prefix prefix{};
  std::memcpy(&prefix, stored.mv_data, sizeof prefix);
  const std::string_view rest(static_cast<const char*>(stored.mv_data) + sizeof prefix,
                              stored.mv_size - sizeof prefix);
  return {{prefix.number, rest.substr(0, prefix.text_bytes)},
          prefix.header,
          rest.substr(prefix.text_bytes)};
}

// A copy may be made there after the working directory has changed.
std::string CreateAbsolute(const std::string& directory) {
  CreateDirectories(directory);
  return directory.starts_with('/') ? directory : JoinPath(RealPath("."), directory);
}

}  // namespace

struct DiskTier::Store {
  explicit Store(const std::string& directory) : file(directory) {}
  ~Store() { mdb_env_close(environment); }
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  ScratchFile file;
  MDB_env* environment = nullptr;
  MDB_dbi database = 0;
  bool is_mapped = true;
};

DiskTier::DiskTier(const std::string& directory)
    : directory_(CreateAbsolute(directory)), store_(Open(nullptr)) {}

DiskTier::~DiskTier() = default;

std::unique_ptr<DiskTier::Store> DiskTier::Open(const Store* original) const {
  auto store = std::make_unique<Store>(directory_);
  if (original != nullptr) {
    Check(mdb_env_copyfd(original->environment, store->file.descriptor()), "copy, after a fork,");
  }
  Check(mdb_env_create(&store->environment), "open");
  Check(mdb_env_set_mapsize(store->environment, map_bytes_), "map");
  constexpr unsigned kFlags = MDB_NOSUBDIR | MDB_NOSYNC | MDB_NOLOCK | MDB_NOTLS | MDB_NORDAHEAD;
  Check(mdb_env_open(store->environment, store->file.path().c_str(), kFlags, 0600), "open");
  store->file.HandOver();
  // LMDB would hand its descriptor on to other programs, which would keep the disk space taken.
  int descriptor = -1;
  Check(mdb_env_get_fd(store->environment, &descriptor), "open");
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  MDB_txn* transaction = nullptr;
  Check(mdb_txn_begin(store->environment, nullptr, MDB_RDONLY, &transaction), "open");
  const int result = mdb_dbi_open(transaction, nullptr, 0, &store->database);
  Check(mdb_txn_commit(transaction), "open");
  Check(result, "open");
  return store;
}

void DiskTier::Check(int result, std::string_view action) const {
  if (result == 0) return;
  const bool is_full = result == ENOSPC || result == EDQUOT || result == EFBIG || result == ENOMEM;
  Fail(is_full ? Code::kResourceExhausted : Code::kUnavailable, "cannot ", action,
       " the embedding rows kept in '", directory_, "': ", mdb_strerror(result));
}

bool DiskTier::IsShared() { return store_->file.IsShared(); }

MDB_txn* DiskTier::Begin(unsigned flags, std::string_view action) const {
  if (!store_->is_mapped) Check(ENOMEM, "map");
  MDB_txn* transaction = nullptr;
  Check(mdb_txn_begin(store_->environment, nullptr, flags, &transaction), action);
  return transaction;
}

// LMDB drops the old map before it asks for the new one, and cannot recover if that fails. So this
// first makes sure that there is address space to spare.
void DiskTier::GrowMap() {
  const size_t bytes = 2 * map_bytes_;
  void* trial = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) Check(errno, "map");
  munmap(trial, bytes);
  const int result = mdb_env_set_mapsize(store_->environment, bytes);
  store_->is_mapped = result == 0;
  Check(result, "map");
  map_bytes_ = bytes;
}

void DiskTier::Write(FunctionRef<int(MDB_txn*)> changes) {
  std::unique_ptr<Store> inherited;  // What is being written may point into it.
  if (store_->is_mapped && IsShared()) inherited = std::exchange(store_, Open(store_.get()));
  for (;;) {
    MDB_txn* transaction = Begin(0, "write");
    MDB_stat statistics{};
    int result = changes(transaction);
    if (result == 0) result = mdb_stat(transaction, store_->database, &statistics);
    if (result == 0) {
      result = mdb_txn_commit(transaction);
    } else {
      mdb_txn_abort(transaction);
    }
    if (result != MDB_MAP_FULL) {
      Check(result, "write");
      size_ = static_cast<int64_t>(statistics.ms_entries);
      return;
    }
    GrowMap();
  }
}

void DiskTier::Put(std::span<const Row> rows) {
  if (rows.empty()) return;
  std::vector<std::pair<StoredKey, const Row*>> ordered;
  for (const Row& row : rows) ordered.emplace_back(row.key, &row);
  std::ranges::sort(ordered);
  Write([&](MDB_txn* transaction) {
    for (auto& [stored, row] : ordered) {
      const Prefix prefix{row->header, row->key.number, row->key.text.size()};
      MDB_val key = stored.value();
      MDB_val value{sizeof prefix + row->key.text.size() + row->values.size(), nullptr};
      if (const int result = mdb_put(transaction, store_->database, &key, &value, MDB_RESERVE)) {
        return result;
      }
      char* to = static_cast<char*>(std::memcpy(value.mv_data, &prefix, sizeof prefix));
      std::ranges::copy(row->values, std::ranges::copy(row->key.text, to + sizeof prefix).out);
    }
    return 0;
  });
}

void DiskTier::Erase(std::span<const Key> keys) {
  if (keys.empty()) return;
  Write([&](MDB_txn* transaction) {
    for (const Key& each : keys) {
      StoredKey stored(each);
      MDB_val key = stored.value();
      const int result = mdb_del(transaction, store_->database, &key, nullptr);
      if (result != 0 && result != MDB_NOTFOUND) return result;
    }
    return 0;
  });
}

DiskTier::Reader::Reader(const DiskTier& tier)
    : tier_(tier), transaction_(tier.Begin(MDB_RDONLY, "read")) {}

DiskTier::Reader::~Reader() { mdb_txn_abort(transaction_); }

std::optional<DiskTier::Row> DiskTier::Reader::Find(const Key& wanted) const {
  StoredKey stored(wanted);
  MDB_val key = stored.value();
  MDB_val value{};
  const int result = mdb_get(transaction_, tier_.store_->database, &key, &value);
  if (result == MDB_NOTFOUND) return std::nullopt;
  tier_.Check(result, "read");
  return Decode(value);
}

void DiskTier::Reader::ForEach(FunctionRef<void(const Row&)> visit) const {
  MDB_cursor* opened = nullptr;
  tier_.Check(mdb_cursor_open(transaction_, tier_.store_->database, &opened), "read");
  const std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)> cursor(opened, mdb_cursor_close);
  MDB_val key{};
  MDB_val value{};
  int result = 0;
  while ((result = mdb_cursor_get(opened, &key, &value, MDB_NEXT)) == 0) visit(Decode(value));
  if (result != MDB_NOTFOUND) tier_.Check(result, "read");
}

}  // namespace tenon::embedding
