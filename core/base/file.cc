#include "core/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "core/base/error.h"
#include "core/base/file_changes.h"
#include "core/base/memory_budget.h"

namespace tenon {
namespace {

Code CodeOfErrno(int number) {
  switch (number) {
    case EINVAL:
    case ENAMETOOLONG:
      return Code::kInvalidArgument;
    case ENOENT:
    case ENODEV:
    case ENXIO:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EPERM:
    case EACCES:
    case EROFS:
      return Code::kPermissionDenied;
    case ENOTEMPTY:
    case EISDIR:
    case ENOTDIR:
    case EBUSY:
    case EPIPE:
    case ETXTBSY:
      return Code::kFailedPrecondition;
    case ENOSPC:
    case EDQUOT:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Code::kResourceExhausted;
    case EFBIG:
    case EOVERFLOW:
      return Code::kOutOfRange;
    default:
      return Code::kUnknown;
  }
}

// Repeats a system call that a signal interrupted, as Go's runtime does all the time.
template <typename F>
auto Uninterrupted(const F& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

using Kind = FileChange::Kind;

std::atomic<FileInterceptor*> interceptor = nullptr;

// Every system call that changes a file is made here.
int64_t Change(const FileChange& change, FunctionRef<int64_t(size_t bytes)> call) {
  FileInterceptor* through = interceptor.load();
  return Uninterrupted(
      [&] { return through != nullptr ? through->Intercept(change, call) : call(change.bytes); });
}

const char* Checked(const std::string& path) {
  Require(path.find('\0') == std::string::npos, "the path '", path.c_str(), "...' holds a NUL");
  return path.c_str();
}

bool IsUnsupported(int number) {
  return number == EINVAL || number == ENOSYS || number == EOPNOTSUPP;
}

bool SameInode(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

template <typename F>
auto AskSource(std::string_view action, const std::string& path, const F& ask) try {
  return ask();
} catch (Error& error) {
  error.AddContext(StrCat("cannot ", action, " '", path, "'"));
  throw;
}

}  // namespace

void SetFileInterceptor(FileInterceptor* replacement) { interceptor = replacement; }

void FailWithErrno(std::string_view action, std::string_view path) {
  const int number = errno;
  Fail(CodeOfErrno(number), "cannot ", action, " '", path,
       "': ", std::generic_category().message(number));
}

File File::OpenToRead(const std::string& path) {
  if (MountedPath mounted = FindMounted(path); mounted.source != nullptr) {
    File file(path, -1);
    file.mounted_size_ =
        AskSource("open", path, [&] { return mounted.source->Size(mounted.path); });
    file.mounted_ = std::move(mounted);
    return file;
  }
  const int descriptor = Uninterrupted([&] { return open(Checked(path), O_RDONLY | O_CLOEXEC); });
  if (descriptor < 0) FailWithErrno("open", path);
  return {path, descriptor};
}

File File::Create(const std::string& path, bool readable) {
  const int flags = (readable ? O_RDWR : O_WRONLY) | O_CREAT | O_TRUNC | O_CLOEXEC;
  const int64_t descriptor =
      Change({Kind::kCreate, path}, [&](size_t) { return open(Checked(path), flags, 0666); });
  if (descriptor < 0) FailWithErrno("create", path);
  return {path, static_cast<int>(descriptor)};
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t File::Size() const {
  if (mounted_.source != nullptr) return mounted_size_;
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) FailWithErrno("examine", path_);
  return status.st_size;
}

void File::FailTooShort(int64_t offset, size_t bytes) const {
  Fail(Code::kOutOfRange, "'", path_, "' is too short: it has ", Size(), " bytes, but ", bytes,
       " are needed at offset ", offset);
}

void File::ReadAt(int64_t offset, size_t bytes, void* to) const {
  if (mounted_.source != nullptr && bytes > 0) {
    if (offset < 0 || std::cmp_greater(bytes, mounted_size_ - offset)) FailTooShort(offset, bytes);
    return AskSource("read", path_,
                     [&] { mounted_.source->Read(mounted_.path, offset, bytes, to); });
  }
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = Uninterrupted([&] {
      return pread(descriptor_, static_cast<char*>(to) + done, bytes - done,
                   offset + static_cast<int64_t>(done));
    });
    if (count < 0) FailWithErrno("read", path_);
    if (count == 0) FailTooShort(offset, bytes);
    done += count;
  }
}

std::string File::ReadRest() {
  // A file may be sparse, or a device without an end.
  MemoryCharge::RequireRoom(Size());
  if (mounted_.source != nullptr) {
    std::string contents(mounted_size_, '\0');
    ReadAt(0, contents.size(), contents.data());
    return contents;
  }
  std::string contents(Size() + 1, '\0');  // The spare byte finds the end without growing.
  for (size_t done = 0;;) {
    if (done == contents.size()) {
      MemoryCharge::RequireRoom(3 * done);
      contents.resize(2 * done + BUFSIZ);
    }
    const ssize_t count =
        Uninterrupted([&] { return read(descriptor_, &contents[done], contents.size() - done); });
    if (count < 0) FailWithErrno("read", path_);
    if (count == 0) {
      contents.resize(done);
      return contents;
    }
    done += count;
  }
}

void File::Append(std::string_view bytes) { Write(-1, bytes); }

void File::WriteAt(int64_t offset, std::string_view bytes) { Write(offset, bytes); }

void File::Write(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t count = Change({Kind::kWrite, path_, {}, bytes.size()}, [&](size_t most) {
      return offset < 0 ? write(descriptor_, bytes.data(), most)
                        : pwrite(descriptor_, bytes.data(), most, offset);
    });
    if (count == 0) errno = ENOSPC;
    if (count <= 0) FailWithErrno("write", path_);
    bytes.remove_prefix(count);
    if (offset >= 0) offset += count;
  }
}

void File::StartSync(int64_t offset, int64_t bytes) const {
  sync_file_range(descriptor_, offset, bytes, SYNC_FILE_RANGE_WRITE);
}

void File::Sync() const {
  if (Change({Kind::kSync, path_}, [&](size_t) { return fsync(descriptor_); }) != 0 &&
      !IsUnsupported(errno)) {
    FailWithErrno("flush", path_);
  }
}

void File::Close() {
  const int64_t result = Change({Kind::kClose, path_}, [&](size_t) {
    return close(std::exchange(descriptor_, -1)) == 0 || errno == EINTR ? 0 : -1;
  });
  if (result != 0) FailWithErrno("write", path_);
}

bool File::IsStillAtPath() const {
  if (mounted_.source != nullptr) return true;
  struct stat opened = {};
  struct stat named = {};
  return fstat(descriptor_, &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
         SameInode(opened, named);
}

int64_t File::ModifiedNanos() const {
  if (mounted_.source != nullptr) return 0;
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) FailWithErrno("examine", path_);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

bool File::Lock(bool wait) const {
  return Uninterrupted([&] { return flock(descriptor_, LOCK_EX | (wait ? 0 : LOCK_NB)); }) == 0;
}

void File::Unlock() const { flock(descriptor_, LOCK_UN); }

std::string ReadWholeFile(const std::string& path) { return File::OpenToRead(path).ReadRest(); }

void WriteWholeFile(const std::string& path, std::string_view contents) {
  File file = File::Create(path);
  file.Append(contents);
  file.Close();
}

bool PathExists(const std::string& path) {
  const MountedPath mounted = FindMounted(path);
  if (mounted.source == nullptr) return access(path.c_str(), F_OK) == 0;
  try {
    if (!mounted.path.empty())
      AskSource("examine", path, [&] { mounted.source->Size(mounted.path); });
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return false;
  }
}

bool IsDirectory(const std::string& path) {
  if (const MountedPath mounted = FindMounted(path); mounted.source) return mounted.path.empty();
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool IsRegularFile(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

void CreateDirectories(const std::string& path) {
  for (size_t end = 0; end < path.size();) {
    end = path.find('/', end + 1);
    const std::string level = path.substr(0, end);
    CreateDirectory(level);
  }
}

void CreateDirectory(const std::string& path) {
  if (PathExists(path)) return;
  if (Change({Kind::kCreateDirectory, path}, [&](size_t) { return mkdir(Checked(path), 0777); }) !=
          0 &&
      errno != EEXIST) {
    FailWithErrno("create the directory", path);
  }
}

std::vector<std::string> ListDirectory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.empty() ? "." : path.c_str()),
                                                      closedir);
  while (const dirent* entry = directory != nullptr ? readdir(directory.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  struct stat first = {};
  struct stat second = {};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 && SameInode(first, second);
}

std::string RealPath(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(
      realpath(path.empty() ? "." : Checked(path), nullptr), std::free);
  if (real == nullptr) FailWithErrno("find", path);
  return real.get();
}

void RenameFile(const std::string& from, const std::string& to) {
  const std::string action = StrCat("rename '", from, "' to");
  const auto call = [&](size_t) { return rename(Checked(from), Checked(to)); };
  if (Change({Kind::kRename, from, to}, call) != 0) FailWithErrno(action, to);
}

bool ExchangePaths(const std::string& a, const std::string& b) {
  const auto call = [&](size_t) {
    return renameat2(AT_FDCWD, Checked(a), AT_FDCWD, Checked(b), RENAME_EXCHANGE);
  };
  if (Change({Kind::kExchange, a, b}, call) == 0) return true;
  if (!IsUnsupported(errno)) FailWithErrno("replace", b);
  return false;
}

bool LinkFile(const std::string& from, const std::string& to) {
  const auto call = [&](size_t) {
    return linkat(AT_FDCWD, Checked(from), AT_FDCWD, Checked(to), AT_SYMLINK_FOLLOW);
  };
  if (Change({Kind::kLink, from, to}, call) == 0) return true;
  if (IsUnsupported(errno) || errno == EPERM || errno == EXDEV || errno == EMLINK) return false;
  FailWithErrno("link a file to", to);
}

void CopySymbolicLink(const std::string& from, const std::string& to) {
  char target[PATH_MAX] = {};
  if (readlink(Checked(from), target, sizeof(target) - 1) < 0) FailWithErrno("read", from);
  const auto call = [&](size_t) { return symlink(target, Checked(to)); };
  if (Change({Kind::kLink, from, to}, call) != 0) FailWithErrno("create", to);
}

bool TryRemove(const std::string& path) noexcept {
  return path.find('\0') == std::string::npos &&
         Change({Kind::kRemove, path}, [&](size_t) { return std::remove(path.c_str()); }) == 0;
}

bool TryRemoveTree(const std::string& path) noexcept try {
  struct stat status = {};
  if (lstat(Checked(path), &status) != 0) return false;
  if (S_ISDIR(status.st_mode)) {
    for (const std::string& name : ListDirectory(path)) TryRemoveTree(JoinPath(path, name));
  }
  return TryRemove(path);
} catch (const std::exception&) {
  return false;
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  if (directory.empty()) return std::string(name);
  if (name.starts_with('/')) name.remove_prefix(1);
  return StrCat(directory, directory.ends_with('/') ? "" : "/", name);
}

std::string DirectoryOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return "";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string BaseNameOf(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

}  // namespace tenon
