#pragma once

#include <string_view>

namespace cordma::detail {

// Like a failed assert: unless the library was built with NDEBUG, it prints the words and aborts.
// It is for a bug in the program, never for anything that a peer or a device does.
void report_misuse(std::string_view words);

// The same in every build, for a program that could only go on to corrupt its memory.
[[noreturn]] void abort_with(std::string_view words);

}  // namespace cordma::detail
