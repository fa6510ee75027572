// Recognising the files that people give in place of a model's.
#pragma once

#include <string_view>

#include "core/base/error.h"
#include "core/base/file.h"

namespace tenon {

// If these are the first bytes of what people give in place of a model's file, such as a Git LFS
// pointer or an archive: what it is and what to do, to follow "is". Otherwise empty.
std::string_view ForeignKindOf(std::string_view head);
// This also goes by the file's name.
std::string_view ForeignKindOf(const File& file);
// For a file that has turned out not to be what it should.
void FailIfForeign(const File& file, Code code);
// For text that people edit. Throws `code` if it is UTF-16.
std::string_view WithoutByteOrderMark(std::string_view text, Code code);

}  // namespace tenon
