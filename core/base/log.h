// Lines that ops print, for programs that would rather have them than standard error does.
#pragma once

#include <string>

namespace tenon {

using LogListener = void (*)(const char* line);

// For the rest of the process's life. Both are safe from many threads.
void AddLogListener(LogListener listener);
// False if there is no listener.
bool SendToLogListeners(const std::string& line);

}  // namespace tenon
