#include "bindings/cli/support.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <locale>

namespace tenon::cli {
namespace {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

}  // namespace

void Status::Check() const {
  if (TF_GetCode(status_.get()) != TF_OK) Fail(TF_Message(status_.get()));
}

std::string ReadFile(const std::string& path) {
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) Fail("cannot read ", path, ": ", std::strerror(errno));
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const size_t size = std::fread(block.data(), 1, block.size(), file)) {
    bytes.append(block.data(), size);
  }
  if (std::ferror(file) != 0) Fail("cannot read ", path, ": ", std::strerror(errno));
  return bytes;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (file == nullptr || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    Fail("cannot write ", path, ": ", std::strerror(errno));
  }
}

std::string ExtensionOf(const std::string& path) {
  std::string extension = path.substr(std::min(path.find_last_of("./"), path.size()));
  for (char& letter : extension) letter = std::tolower(letter, std::locale::classic());
  return extension.starts_with('.') ? extension : "";
}

std::string Printable(std::string_view text) {
  const Owned<TF_Buffer> escaped(TN_EscapeText(text.data(), text.size()));
  if (escaped == nullptr) return "(out of memory)";
  return {static_cast<const char*>(escaped->data), escaped->length};
}

std::string Join(const std::vector<std::string>& items, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < items.size(); ++i) joined.append(i > 0 ? separator : "").append(items[i]);
  return joined;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> items;
  std::istringstream stream{std::string(text)};
  for (std::string item; std::getline(stream, item, separator);) items.push_back(item);
  return items;
}

std::vector<std::string> ToVector(const TN_Strings* strings) {
  std::vector<std::string> items;
  for (int i = 0; i < TN_StringsCount(strings); ++i) items.emplace_back(TN_StringsAt(strings, i));
  return items;
}

std::vector<const char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size() + 1);  // To the C API, a null array can mean "all".
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  return pointers;
}

void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                int indent) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Printable(row[i]).size());
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line(indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      const std::string padding(widths[i] - cell.size(), ' ');
      line += (alignment[i] == 'r' ? padding + cell : cell + padding) + "  ";
    }
    std::cout << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace tenon::cli
