#include "core/base/file_kind.h"

#include <algorithm>

namespace tenon {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kHeadBytes = 512;

constexpr std::string_view kLfsPointer =
    "a Git LFS pointer, not the file itself; run `git lfs pull` in its repository";
constexpr std::string_view kWebPage = "a web page; download the raw file instead";
constexpr std::string_view kZip = "a zip archive; unzip it, and use the folder that it holds";
constexpr std::string_view kArchive =
    "a tar or compressed archive; unpack it, and use the folder that it holds";
constexpr std::string_view kKeras =
    "a .keras file, not a SavedModel; export one with "
    "keras.models.load_model(FILE).export(FOLDER)";
constexpr std::string_view kHdf5 =
    "a Keras HDF5 (.h5) file, not a SavedModel; export one with "
    "keras.models.load_model(FILE).export(FOLDER), or if it has only weights, build the model and "
    "call its load_weights(FILE) and export(FOLDER)";
constexpr std::string_view kLite =
    "a TensorFlow Lite (.tflite) file, not a SavedModel; export the model that it was converted "
    "from with tf.saved_model.save(model, FOLDER) or Keras's model.export(FOLDER)";
constexpr std::string_view kOnnx =
    "an ONNX (.onnx) file, not a SavedModel; export the original with "
    "tf.saved_model.save(model, FOLDER), or convert it with a tool such as onnx2tf";

struct Mark {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr Mark kMarks[] = {
    {0, "version https://git-lfs", kLfsPointer},
    {0, "\x89HDF\r\n", kHdf5},
    {4, "TFL3", kLite},
    {0, "PK\3\4", kZip},
    {257, "ustar", kArchive},
    {0, "\x1f\x8b\x08", kArchive},
    {0, "BZh", kArchive},
    {0, "\3757zXZ\0"sv, kArchive},
    {0, "\x28\xb5\x2f\xfd", kArchive},
    {0, "7z\xbc\xaf", kArchive},
};

// Only its name tells an ONNX file, or a .keras file from another zip archive.
constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
    {".keras", kKeras}, {".h5", kHdf5},     {".hdf5", kHdf5},
    {".tflite", kLite}, {".onnx", kOnnx},   {".zip", kZip},
    {".tar", kArchive}, {".tgz", kArchive}, {".gz", kArchive},
};

std::string LowerCase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

// Pages often begin with blank lines.
bool IsWebPage(std::string_view head) {
  head = head.substr(0, kHeadBytes);
  const size_t blank = std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size());
  const std::string start = LowerCase(head.substr(blank));
  return start.starts_with("<!doctype html") || start.starts_with("<html");
}

}  // namespace

std::string_view ForeignKindOf(std::string_view head) {
  if (IsWebPage(head)) return kWebPage;
  for (const Mark& mark : kMarks) {
    if (head.substr(std::min(mark.offset, head.size())).starts_with(mark.bytes)) return mark.kind;
  }
  return {};
}

std::string_view ForeignKindOf(const File& file) {
  std::string head(std::min(file.Size(), kHeadBytes), '\0');
  file.ReadAt(0, head.size(), head.data());
  const std::string_view kind = ForeignKindOf(head);
  if (!kind.empty() && kind != kZip) return kind;
  for (const auto& [ending, named] : kEndings) {
    if (LowerCase(file.path()).ends_with(ending)) return named;
  }
  return kind;
}

void FailIfForeign(const File& file, Code code) {
  const std::string_view kind = ForeignKindOf(file);
  if (!kind.empty()) Fail(code, "'", file.path(), "' is ", kind);
}

std::string_view WithoutByteOrderMark(std::string_view text, Code code) {
  const bool is_wide = text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0');
  if (is_wide || text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    Fail(code, "the text is UTF-16; save it as UTF-8");
  }
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace tenon
