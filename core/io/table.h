// The sorted table of LevelDB's format, which holds a bundle's index or a whole V1 checkpoint.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/file.h"

namespace tenon {

using TableEntries = std::map<std::string, std::string, std::less<>>;

// Reads blocks as they are needed. Damage is DATA_LOSS, and names the file.
class TableReader {
 public:
  explicit TableReader(const std::string& path);

  const std::string& path() const { return file_.path(); }
  const File& file() const { return file_; }
  std::optional<std::string> Find(std::string_view key) const;
  TableEntries ReadAll() const;

 private:
  TableEntries ReadBlock(std::string_view handle) const;

  File file_;
  TableEntries index_;  // From an upper bound of a block's keys to its handle.
};

// The bytes of an uncompressed table.
std::string BuildTable(const TableEntries& entries);

}  // namespace tenon
