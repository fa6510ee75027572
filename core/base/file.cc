#include "core/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/base/error.h"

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

int Open(const std::string& path, int flags, std::string_view action) {
  Require(path.find('\0') == std::string::npos, "the path '", path.c_str(), "...' holds a NUL");
  const int descriptor = Uninterrupted([&] { return open(path.c_str(), flags | O_CLOEXEC, 0666); });
  if (descriptor < 0) FailWithErrno(action, path);
  return descriptor;
}

}  // namespace

void FailWithErrno(std::string_view action, std::string_view path) {
  const int number = errno;
  Fail(CodeOfErrno(number), "cannot ", action, " '", path,
       "': ", std::generic_category().message(number));
}

File File::OpenToRead(const std::string& path) { return {path, Open(path, O_RDONLY, "open")}; }

File File::Create(const std::string& path) {
  return {path, Open(path, O_WRONLY | O_CREAT | O_TRUNC, "create")};
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t File::Size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) FailWithErrno("examine", path_);
  return status.st_size;
}

void File::ReadAt(int64_t offset, size_t bytes, void* to) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = Uninterrupted([&] {
      return pread(descriptor_, static_cast<char*>(to) + done, bytes - done,
                   offset + static_cast<int64_t>(done));
    });
    if (count < 0) FailWithErrno("read", path_);
    if (count == 0) {
      Fail(Code::kOutOfRange, "'", path_, "' is too short: it has ", Size(), " bytes, but ", bytes,
           " are needed at offset ", offset);
    }
    done += count;
  }
}

std::string File::ReadRest() {
  std::string contents(Size() + 1, '\0');  // The spare byte finds the end without growing.
  for (size_t done = 0;;) {
    if (done == contents.size()) contents.resize(2 * done + BUFSIZ);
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

void File::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        Uninterrupted([&] { return write(descriptor_, bytes.data(), bytes.size()); });
    if (count < 0) FailWithErrno("write", path_);
    bytes.remove_prefix(count);
  }
}

void File::Close() {
  if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) FailWithErrno("write", path_);
}

std::string ReadWholeFile(const std::string& path) { return File::OpenToRead(path).ReadRest(); }

void WriteWholeFile(const std::string& path, std::string_view contents) {
  File file = File::Create(path);
  file.Append(contents);
  file.Close();
}

bool PathExists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool IsDirectory(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void CreateDirectories(const std::string& path) {
  for (size_t end = 0; end < path.size();) {
    end = path.find('/', end + 1);
    const std::string level = path.substr(0, end);
    if (!PathExists(level) && mkdir(level.c_str(), 0777) != 0 && errno != EEXIST) {
      FailWithErrno("create the directory", level);
    }
  }
}

void RenameFile(const std::string& from, const std::string& to) {
  const std::string action = StrCat("rename '", from, "' to");
  if (rename(from.c_str(), to.c_str()) != 0) FailWithErrno(action, to);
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

}  // namespace tenon
