// Files and directories that appear whole or not at all, and stay after a power cut.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/file.h"

namespace tenon {

// Makes the names in a directory durable. "" is the current one.
void SyncDirectory(const std::string& directory);
// Creates `directory` durably; with `parents`, the missing levels above it too.
void EnsureDirectory(const std::string& directory, bool parents);

// Keeps other threads and processes from changing names in a directory, where locks exist.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

 private:
  std::optional<File> directory_;
};

// Removes the pending files and directories of writers that were killed.
void RemoveAbandoned(const std::string& directory);

// A file under a temporary name beside `path`. It is removed unless it is renamed.
class PendingFile {
 public:
  explicit PendingFile(const std::string& path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() { TryRemove(file_.path()); }

  File& file() { return file_; }
  // Flushes the contents, then renames. The caller makes the name durable.
  void MoveTo(const std::string& path);

 private:
  File file_;
};

// Atomic and durable.
void ReplaceFile(const std::string& path, std::string_view contents);
void AppendFile(const File& from, File& to);
// Atomic, and durable once the directory is synced.
void CopyFile(const File& from, const std::string& to);

// A directory that is filled under a temporary name, and then takes the place of `path` at once.
// It is removed unless it is committed. Missing parents are created.
class PendingDirectory {
 public:
  explicit PendingDirectory(const std::string& path);
  PendingDirectory(const PendingDirectory&) = delete;
  PendingDirectory& operator=(const PendingDirectory&) = delete;
  ~PendingDirectory() { TryRemoveTree(staging_.path()); }

  const std::string& destination() const { return destination_; }
  const std::string& path() const { return staging_.path(); }
  // Flushes all that it holds, and removes what it replaces.
  void Commit();

 private:
  std::string destination_;
  File staging_;
};

}  // namespace tenon
