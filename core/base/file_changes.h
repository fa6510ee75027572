// The one seam through which core/base/file.h changes files, so that tests can inject faults.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/base/function_ref.h"

namespace tenon {

struct FileChange {
  enum class Kind : uint8_t {
    kCreate,
    kWrite,
    kSync,
    kClose,
    kRename,
    kExchange,
    kLink,
    kRemove,
    kCreateDirectory,
  };

  Kind kind;
  std::string_view path;  // For an open file, the one that it was opened under.
  std::string_view destination = {};
  size_t bytes = 0;
};

class FileInterceptor {
 public:
  virtual ~FileInterceptor() = default;
  // Returns what `call` does, which is the system call and writes at most `bytes`; or sets errno
  // and returns -1.
  virtual int64_t Intercept(const FileChange& change, FunctionRef<int64_t(size_t bytes)> call) = 0;
};

// For the whole process. Null removes it.
void SetFileInterceptor(FileInterceptor* replacement);

}  // namespace tenon
