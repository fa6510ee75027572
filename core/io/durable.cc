#include "core/io/durable.h"

#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "core/base/error.h"

namespace tenon {
namespace {

// A writer holds a lock on what has this name for as long as it lives.
constexpr std::string_view kPendingMark = ".tenon-pending-";
constexpr int64_t kCopyBytes = 1 << 20;

std::string OrCurrent(const std::string& directory) { return directory.empty() ? "." : directory; }

std::string UniqueName(const std::string& beside, std::string_view mark) {
  std::random_device random;
  return JoinPath(DirectoryOf(beside), StrCat(mark, uint64_t{random()} << 32 | random()));
}

// Until it is locked, RemoveAbandoned may take the new entry away.
template <typename Create>
File CreateLocked(const std::string& beside, const Create& create) try {
  for (int attempt = 0;; ++attempt) {
    File file = create(UniqueName(beside, kPendingMark));
    if (!file.Lock(/*wait=*/true) || file.IsStillAtPath() || attempt == 3) return file;
  }
} catch (Error& error) {
  error.AddContext(StrCat("writing '", beside, "'"));
  throw;
}

void SyncTree(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) FailWithErrno("examine", path);
  if (S_ISDIR(status.st_mode)) {
    for (const std::string& name : ListDirectory(path)) SyncTree(JoinPath(path, name));
  }
  if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) File::OpenToRead(path).Sync();
}

// A symbolic link stays, and what it points to is replaced.
std::string PrepareDestination(std::string path) {
  Require(!path.empty(), "the directory's path is empty");
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  if (!PathExists(path)) {
    EnsureDirectory(DirectoryOf(path), /*parents=*/true);
    return JoinPath(RealPath(DirectoryOf(path)), BaseNameOf(path));
  }
  if (!IsDirectory(path)) Fail(Code::kFailedPrecondition, "'", path, "' is not a directory");
  return RealPath(path);
}

}  // namespace

void SyncDirectory(const std::string& directory) { File::OpenToRead(OrCurrent(directory)).Sync(); }

void EnsureDirectory(const std::string& directory, bool parents) {
  if (directory.empty() || PathExists(directory)) return;
  const std::string parent = DirectoryOf(directory.substr(0, directory.find_last_not_of('/') + 1));
  if (parents) EnsureDirectory(parent, parents);
  CreateDirectory(directory);
  SyncDirectory(parent);
}

DirectoryLock::DirectoryLock(const std::string& directory)
    : directory_(File::OpenToRead(OrCurrent(directory))) {
  directory_->Lock(/*wait=*/true);
}

// Closing would not do: a forked child may hold the descriptor too.
DirectoryLock::~DirectoryLock() { directory_->Unlock(); }

void RemoveAbandoned(const std::string& directory) {
  for (const std::string& name : ListDirectory(directory)) {
    if (!name.starts_with(kPendingMark)) continue;
    try {
      const File entry = File::OpenToRead(JoinPath(directory, name));
      if (entry.Lock(/*wait=*/false)) TryRemoveTree(entry.path());
    } catch (const Error&) {
      continue;  // Its writer has just finished, or it is another user's.
    }
  }
}

PendingFile::PendingFile(const std::string& path)
    : file_(CreateLocked(
          path, [](const std::string& name) { return File::Create(name, /*readable=*/true); })) {}

void PendingFile::MoveTo(const std::string& path) {
  file_.Sync();
  RenameFile(file_.path(), path);
}

void ReplaceFile(const std::string& path, std::string_view contents) {
  PendingFile pending(path);
  pending.file().Append(contents);
  pending.MoveTo(path);
  SyncDirectory(DirectoryOf(path));
}

void AppendFile(const File& from, File& to) {
  const int64_t size = from.Size();
  std::string chunk;
  for (int64_t at = 0; at < size; at += kCopyBytes) {
    chunk.resize(std::min(kCopyBytes, size - at));
    from.ReadAt(at, chunk.size(), chunk.data());
    to.Append(chunk);
  }
}

void CopyFile(const File& from, const std::string& to) {
  PendingFile pending(to);
  AppendFile(from, pending.file());
  pending.MoveTo(to);
}

PendingDirectory::PendingDirectory(const std::string& path)
    : destination_(PrepareDestination(path)),
      staging_(CreateLocked(destination_, [](const std::string& name) {
        CreateDirectory(name);
        return File::OpenToRead(name);
      })) {
  RemoveAbandoned(DirectoryOf(destination_));
}

void PendingDirectory::Commit() {
  SyncTree(path());
  std::string displaced;
  if (struct stat old = {}; stat(destination_.c_str(), &old) != 0) {
    RenameFile(path(), destination_);
  } else if (chmod(path().c_str(), old.st_mode & ALLPERMS); !ExchangePaths(path(), destination_)) {
    // A kill between these two steps leaves the old directory whole, under a name that says so.
    displaced = UniqueName(destination_, BaseNameOf(destination_) + ".replaced-");
    RenameFile(destination_, displaced);
    try {
      RenameFile(path(), destination_);
    } catch (const Error&) {
      RenameFile(displaced, destination_);
      throw;
    }
  }
  staging_.Unlock();
  SyncDirectory(DirectoryOf(destination_));
  TryRemoveTree(displaced.empty() ? path() : displaced);
}

}  // namespace tenon
