#pragma once

#include <catch2/catch.hpp>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/function_ref.h"

namespace tenon {

class TempDirectory {
 public:
  explicit TempDirectory(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path())
      : path_(parent / "tenon-XXXXXX") {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return JoinPath(path_, name); }

 private:
  std::string path_;
};

// What `action` throws, or an Error whose code is kOk.
inline Error ErrorOf(FunctionRef<void()> action) try {
  action();
  return {Code::kOk, ""};
} catch (const Error& error) {
  return error;
}

inline void CheckError(const Error& error, Code code, const std::string& phrase) {
  CHECK_THAT(error.what(), Catch::Contains(phrase));
  CHECK(error.code() == code);
}

}  // namespace tenon
