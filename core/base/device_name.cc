#include "core/base/device_name.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/base/error.h"

namespace tenon {
namespace {

bool ParseWord(std::string_view text, std::string& word) {
  if (text == "*") return true;
  word = text;
  return !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

bool ParseNumber(std::string_view text, int& number) {
  if (text == "*") return true;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0;
}

bool ParsePart(std::string_view part, DeviceName& name) {
  const size_t colon = part.find(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view key = part.substr(0, colon);
  const std::string_view value = part.substr(colon + 1);
  if (key == "job") return ParseWord(value, name.job);
  if (key == "replica") return ParseNumber(value, name.replica);
  if (key == "task") return ParseNumber(value, name.task);
  if (key == "device") {
    const size_t end = value.find(':');
    return ParseWord(value.substr(0, end), name.type) &&
           (end == std::string_view::npos || ParseNumber(value.substr(end + 1), name.id));
  }
  const bool is_cpu = key == "cpu" || key == "CPU";
  name.type = is_cpu ? "CPU" : "GPU";
  return (is_cpu || key == "gpu" || key == "GPU") && ParseNumber(value, name.id);
}

}  // namespace

std::optional<DeviceName> DeviceName::Parse(std::string_view text) {
  DeviceName name;
  if (text == "/") return name;
  while (!text.empty()) {
    const size_t end = std::min(text.find('/', 1), text.size());
    if (text[0] != '/' || !ParsePart(text.substr(1, end - 1), name)) return std::nullopt;
    text.remove_prefix(end);
  }
  return name;
}

bool DeviceName::Admits(const DeviceName& device) const {
  return (job.empty() || job == device.job) && (replica < 0 || replica == device.replica) &&
         (task < 0 || task == device.task) && (type.empty() || type == device.type) &&
         (id < 0 || id == device.id);
}

std::string DeviceName::ToString() const {
  std::string text;
  if (!job.empty()) text += StrCat("/job:", job);
  if (replica >= 0) text += StrCat("/replica:", replica);
  if (task >= 0) text += StrCat("/task:", task);
  if (!type.empty()) text += StrCat("/device:", type, ":", id >= 0 ? StrCat(id) : "*");
  return text;
}

}  // namespace tenon
