#pragma once

#include <pthread.h>

namespace tenon::embedding {

// A reader-writer lock that lets a waiting writer in. Under std::shared_mutex, steady serving
// would shut training and updates out for good.
class RowsLock {
 public:
  RowsLock() = default;
  RowsLock(const RowsLock&) = delete;
  RowsLock& operator=(const RowsLock&) = delete;

  void lock() { pthread_rwlock_wrlock(&lock_); }
  void unlock() { pthread_rwlock_unlock(&lock_); }
  void lock_shared() { pthread_rwlock_rdlock(&lock_); }
  void unlock_shared() { pthread_rwlock_unlock(&lock_); }

 private:
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
};

}  // namespace tenon::embedding
