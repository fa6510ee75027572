#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/function_ref.h"
#include "core/embedding/keys.h"

struct MDB_txn;

namespace tenon::embedding {

// Rows that do not fit in memory, in an LMDB file. The file is scratch space: it has no name, so
// it goes with the process, and only checkpoints last. Many threads may read, or one may write.
// After a fork, a process that writes first takes a copy, unless it is the last to have the file.
// LevelDB wrote as fast in large batches, but read ten times slower, and runs a thread of its own.
class DiskTier {
 public:
  // What is kept of a row besides its key and values.
  struct Header {
    int64_t frequency;
    int64_t version;
    uint32_t heat;
    uint32_t changed_in;  // The table's generation when the row last changed, or 0.
  };
  // What it points to lasts until the next write.
  struct Row {
    Key key;
    Header header;
    std::string_view values;  // Of the columns that the table had then, in order.
  };

  class Reader {
   public:
    explicit Reader(const DiskTier& tier);
    ~Reader();
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;

    std::optional<Row> Find(const Key& key) const;
    // By group, and then by key number.
    void ForEach(FunctionRef<void(const Row&)> visit) const;

   private:
    const DiskTier& tier_;
    MDB_txn* transaction_ = nullptr;
  };

  // Creates `directory` if it is missing.
  explicit DiskTier(const std::string& directory);
  ~DiskTier();
  DiskTier(const DiskTier&) = delete;
  DiskTier& operator=(const DiskTier&) = delete;

  int64_t size() const { return size_; }
  // Whether the next write would copy the file. Only the one writer may ask.
  bool IsShared();
  // These are all or nothing.
  void Put(std::span<const Row> rows);
  void Erase(std::span<const Key> keys);

 private:
  struct Store;

  // A new file, with the rows of `original` if that is not null.
  std::unique_ptr<Store> Open(const Store* original) const;
  MDB_txn* Begin(unsigned flags, std::string_view action) const;
  void GrowMap();
  void Write(FunctionRef<int(MDB_txn*)> changes);
  void Check(int result, std::string_view action) const;

  const std::string directory_;
  size_t map_bytes_ = size_t{64} << 20;
  std::unique_ptr<Store> store_;
  int64_t size_ = 0;
};

}  // namespace tenon::embedding
