// Errors, files and text, for every part of the command.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/owned.h"

namespace tenon::cli {

template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// main prints the message.
template <typename... Parts>
[[noreturn]] void Fail(const Parts&... message) {
  throw std::runtime_error(Concat(message...));
}

// Calls `body`, and puts "`context`: " before the message of any failure.
template <typename Body>
auto WithContext(std::string_view context, Body body) {
  try {
    return body();
  } catch (const std::runtime_error& error) {
    Fail(context, ": ", error.what());
  }
}

// Pass it to a C function, and then call Check.
class Status {
 public:
  operator TF_Status*() const { return status_.get(); }
  void Check() const;
  template <typename T>
  T* Check(T* result) const {
    Check();
    return result;
  }

 private:
  Owned<TF_Status> status_{TF_NewStatus()};
};

// The path "-" means standard input.
std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, std::string_view bytes);

// In lower case, with its dot.
std::string ExtensionOf(const std::string& path);

// Escapes control characters, so that names from a model cannot steer the terminal.
std::string Printable(std::string_view text);
std::string Join(const std::vector<std::string>& items, std::string_view separator);
std::vector<std::string> Split(std::string_view text, char separator);
std::vector<std::string> ToVector(const TN_Strings* strings);
// The result points into `strings`.
std::vector<const char*> Pointers(const std::vector<std::string>& strings);

// Prints the rows in columns. `alignment` has an 'l' or an 'r' for each column.
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                int indent);

}  // namespace tenon::cli
