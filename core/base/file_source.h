// Read-only files that a program supplies itself. Once mounted they have paths, so that all code
// which reads through core/base/file.h can read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace tenon {

// Paths are relative to its root. It is called from many threads at once.
class FileSource {
 public:
  virtual ~FileSource() = default;
  // Throws NOT_FOUND if there is no such file.
  virtual int64_t Size(const std::string& path) const = 0;
  // The range lies within the size.
  virtual void Read(const std::string& path, int64_t offset, size_t bytes, void* to) const = 0;
};

class MemoryFiles final : public FileSource {
 public:
  // These three must not be called while anything reads. The first two throw if the path is taken.
  void AddCopy(const std::string& path, std::string_view contents);
  void Lend(const std::string& path, std::string_view contents);
  void RemoveLent();

  int64_t Size(const std::string& path) const override;
  void Read(const std::string& path, int64_t offset, size_t bytes, void* to) const override;

 private:
  std::string_view Contents(const std::string& path) const;

  std::map<std::string, std::string> copies_;
  std::map<std::string, std::string_view> contents_;
};

// Gives a source a directory, for its own life. Files that are open keep the source.
class Mount {
 public:
  explicit Mount(std::shared_ptr<const FileSource> source);
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

  const std::string& directory() const { return directory_; }

 private:
  std::string directory_;
};

struct MountedPath {
  std::shared_ptr<const FileSource> source;  // Null if the path is not under a mount.
  std::string path;                          // Within the source. Empty for its root.
};
MountedPath FindMounted(std::string_view path);

}  // namespace tenon
