#pragma once

#include <cstdint>
#include <string>

namespace tenon::embedding {

// A file that goes with the last process that has it open. After a fork, that is more than one.
class ScratchFile {
 public:
  // Creates `directory` if it is missing.
  explicit ScratchFile(const std::string& directory);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  // For a library that opens files by name. Once it has, HandOver closes and unlinks the file here.
  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  void HandOver();

  // Whether a parent, child or sibling may still have the file. Free unless there was a fork.
  bool IsShared();

 private:
  std::string path_;
  int descriptor_ = -1;
  int token_ = -1;  // An empty file in memory, on which all who have the real one hold a lock.
  uint64_t forks_seen_ = 0;
};

}  // namespace tenon::embedding
