// Files, with failures as errors that name the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace tenon {

// Throws "cannot `action` 'path': cause", with the status code that TensorFlow gives to errno.
[[noreturn]] void FailWithErrno(std::string_view action, std::string_view path);

// An open file. Reading is safe from many threads.
class File {
 public:
  static File OpenToRead(const std::string& path);
  // Replaces any file at `path`.
  static File Create(const std::string& path);

  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int64_t Size() const;
  // Throws OUT_OF_RANGE if the file ends first.
  void ReadAt(int64_t offset, size_t bytes, void* to) const;
  // From the current position to the end. This also serves pipes, whose size is not known.
  std::string ReadRest();
  void Append(std::string_view bytes);
  // Unlike the destructor, reports a failed write.
  void Close();

 private:
  File(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  std::string path_;
  int descriptor_;
};

std::string ReadWholeFile(const std::string& path);
void WriteWholeFile(const std::string& path, std::string_view contents);

bool PathExists(const std::string& path);
bool IsDirectory(const std::string& path);
// Creates `path` and any parents that are missing.
void CreateDirectories(const std::string& path);
void RenameFile(const std::string& from, const std::string& to);

// As in TensorFlow, an absolute `name` is appended too.
std::string JoinPath(std::string_view directory, std::string_view name);
// All before the last slash: "" if there is none, and "/" for a file in the root.
std::string DirectoryOf(std::string_view path);

}  // namespace tenon
