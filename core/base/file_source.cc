#include "core/base/file_source.h"

#include <cstring>
#include <mutex>

#include "core/base/error.h"

namespace tenon {
namespace {

constexpr std::string_view kScheme = "source://";

struct Mounts {
  // Never destroyed: sessions may outlive static destructors.
  static Mounts& Get() {
    static auto* const instance = new Mounts;
    return *instance;
  }

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const FileSource>, std::less<>> by_directory;
  int64_t next = 0;
};

}  // namespace

void MemoryFiles::AddCopy(const std::string& path, std::string_view contents) {
  Lend(path, contents);
  contents_[path] = copies_[path] = contents;
}

void MemoryFiles::Lend(const std::string& path, std::string_view contents) {
  Require(contents_.emplace(path, contents).second, "the file '", path, "' is given twice");
}

void MemoryFiles::RemoveLent() {
  std::erase_if(contents_, [&](const auto& entry) { return !copies_.contains(entry.first); });
}

std::string_view MemoryFiles::Contents(const std::string& path) const {
  const auto found = contents_.find(path);
  if (found == contents_.end()) Fail(Code::kNotFound, "no such file was given");
  return found->second;
}

int64_t MemoryFiles::Size(const std::string& path) const { return std::ssize(Contents(path)); }

void MemoryFiles::Read(const std::string& path, int64_t offset, size_t bytes, void* to) const {
  std::memcpy(to, Contents(path).data() + offset, bytes);
}

Mount::Mount(std::shared_ptr<const FileSource> source) {
  Mounts& mounts = Mounts::Get();
  const std::lock_guard lock(mounts.mutex);
  directory_ = StrCat(kScheme, mounts.next++);
  mounts.by_directory[directory_] = std::move(source);
}

Mount::~Mount() {
  Mounts& mounts = Mounts::Get();
  std::unique_lock lock(mounts.mutex);
  const auto entry = mounts.by_directory.extract(directory_);
  lock.unlock();  // The source's destructor is the caller's code.
}

MountedPath FindMounted(std::string_view path) {
  if (!path.starts_with(kScheme)) return {};
  const std::string_view directory = path.substr(0, path.find('/', kScheme.size()));
  path.remove_prefix(std::min(directory.size() + 1, path.size()));
  Mounts& mounts = Mounts::Get();
  const std::lock_guard lock(mounts.mutex);
  const auto found = mounts.by_directory.find(directory);
  if (found == mounts.by_directory.end()) return {};
  return {found->second, std::string(path)};
}

}  // namespace tenon
