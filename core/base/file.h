// Files, with failures as errors that name the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/file_source.h"

namespace tenon {

// Throws "cannot `action` 'path': cause", with the status code that TensorFlow gives to errno.
[[noreturn]] void FailWithErrno(std::string_view action, std::string_view path);

// An open file. Reading is safe from many threads.
class File {
 public:
  static File OpenToRead(const std::string& path);
  // Replaces any file at `path`.
  static File Create(const std::string& path, bool readable = false);

  File(File&& other) noexcept
      : path_(std::move(other.path_)),
        descriptor_(std::exchange(other.descriptor_, -1)),
        mounted_(std::move(other.mounted_)),
        mounted_size_(other.mounted_size_) {}
  File& operator=(File&&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int64_t Size() const;
  // Throws OUT_OF_RANGE if the file ends first.
  void ReadAt(int64_t offset, size_t bytes, void* to) const;
  // From the current position to the end. This also serves pipes, whose size is not known.
  std::string ReadRest();
  void Append(std::string_view bytes);
  void WriteAt(int64_t offset, std::string_view bytes);
  // Starts writing a range to the disk without waiting, so that Sync has less left to do.
  void StartSync(int64_t offset, int64_t bytes) const;
  // Waits until the contents, or a directory's names, are on the disk.
  void Sync() const;
  // Unlike the destructor, reports a failed write.
  void Close();

  // Whether path() still names this file.
  bool IsStillAtPath() const;
  int64_t ModifiedNanos() const;
  // An advisory lock that ends with the process. False if it is taken and `wait` is not set, or if
  // the file system has no locks.
  bool Lock(bool wait) const;
  void Unlock() const;

 private:
  File(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  [[noreturn]] void FailTooShort(int64_t offset, size_t bytes) const;
  // A negative offset stands for the current position.
  void Write(int64_t offset, std::string_view bytes);

  std::string path_;
  int descriptor_;
  // A file of a FileSource has these in place of a descriptor.
  MountedPath mounted_;
  int64_t mounted_size_ = 0;
};

std::string ReadWholeFile(const std::string& path);
void WriteWholeFile(const std::string& path, std::string_view contents);

bool PathExists(const std::string& path);
bool IsDirectory(const std::string& path);
bool IsRegularFile(const std::string& path);
// Creates `path` and any parents that are missing.
void CreateDirectories(const std::string& path);
// Creates the last level only. It may exist already.
void CreateDirectory(const std::string& path);
// The names in a directory, sorted. None if it cannot be read.
std::vector<std::string> ListDirectory(const std::string& path);
bool IsSameFile(const std::string& a, const std::string& b);
// Absolute, and without symbolic links.
std::string RealPath(const std::string& path);

void RenameFile(const std::string& from, const std::string& to);
// These two return false if the file system cannot do it.
bool ExchangePaths(const std::string& a, const std::string& b);
bool LinkFile(const std::string& from, const std::string& to);
void CopySymbolicLink(const std::string& from, const std::string& to);
// Removes a file or an empty directory. False if that fails, or if there is none.
bool TryRemove(const std::string& path) noexcept;
// Likewise with all that a directory holds. Symbolic links are not followed.
bool TryRemoveTree(const std::string& path) noexcept;

// As in TensorFlow, an absolute `name` is appended too.
std::string JoinPath(std::string_view directory, std::string_view name);
// All before the last slash: "" if there is none, and "/" for a file in the root.
std::string DirectoryOf(std::string_view path);
// All after the last slash.
std::string BaseNameOf(std::string_view path);

}  // namespace tenon
