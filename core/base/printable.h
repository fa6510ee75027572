#pragma once

#include <string>
#include <string_view>

namespace tenon {

// Writes as `\xNN` each byte that could steer a terminal or disguise a line: those of control
// characters, of line separators and direction marks, and any that are not UTF-8.
std::string Printable(std::string_view text);

}  // namespace tenon
