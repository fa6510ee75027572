#include "core/embedding/scratch_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <utility>

#include "core/base/error.h"
#include "core/base/file.h"

namespace tenon::embedding {
namespace {

// Counted on both sides, so that what is learnt during a fork is not taken to hold after it.
constinit std::atomic<uint64_t> forks_begun = 0;
constinit std::atomic<uint64_t> forks_ended = 0;

[[gnu::constructor]] void CountForks() {
  pthread_atfork([] { ++forks_begun; }, [] { ++forks_ended; },
                 [] { forks_ended = forks_begun.load(); });
}

// This kind of lock lasts until every process has closed its copy of the descriptor, and a change
// that is refused leaves it as it was.
bool TryLock(int descriptor, int16_t type) {
  struct flock whole = {};
  whole.l_type = type;
  return fcntl(descriptor, F_OFD_SETLK, &whole) == 0;
}

int LockedOrClosed(int descriptor) {
  if (descriptor < 0 || TryLock(descriptor, F_RDLCK)) return descriptor;
  close(descriptor);
  return -1;
}

}  // namespace

ScratchFile::ScratchFile(const std::string& directory)
    : path_(JoinPath(directory, "rows-XXXXXX")), forks_seen_(forks_ended) {
  CreateDirectories(directory);
  descriptor_ = mkostemp(path_.data(), O_CLOEXEC);
  if (descriptor_ < 0) FailWithErrno("create a file of embedding rows in", directory);
  // Unlike the file, it can be opened again by a child that has given up its privileges.
  token_ = LockedOrClosed(memfd_create("tenon-rows", MFD_CLOEXEC));
}

ScratchFile::~ScratchFile() {
  HandOver();
  if (token_ >= 0) close(token_);
}

void ScratchFile::HandOver() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  close(std::exchange(descriptor_, -1));
}

// Once our read lock is apart from the inherited one, a write lock is granted only if nobody else
// is left.
bool ScratchFile::IsShared() {
  const uint64_t ended = forks_ended;
  if (forks_begun == forks_seen_) return false;
  if (token_ < 0) return true;
  const std::string token_path = StrCat("/proc/self/fd/", token_);
  const int own = LockedOrClosed(open(token_path.c_str(), O_RDWR | O_CLOEXEC));
  if (own < 0) return true;
  close(std::exchange(token_, own));
  if (!TryLock(own, F_WRLCK)) return true;
  TryLock(own, F_RDLCK);
  forks_seen_ = ended;
  return false;
}

}  // namespace tenon::embedding
