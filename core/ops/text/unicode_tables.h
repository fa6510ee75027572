// Character data that utf8proc lacks. tools/unicode_tables.py writes the definitions.
#pragma once

#include <cstdint>
#include <span>

namespace tenon {

// In order: the first code point of each run that shares a script, times 256, plus that script.
extern const std::span<const uint32_t> kScriptRuns;

// A character whose upper case is several.
struct CaseExpansion {
  char16_t code;
  char16_t upper[3];  // Padded with zero.
};
// In order of `code`.
extern const std::span<const CaseExpansion> kCaseExpansions;

}  // namespace tenon
