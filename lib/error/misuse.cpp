#include <cstdio>
#include <cstdlib>

#include <cordma/lib/error/misuse.hpp>

namespace cordma::detail {

void report_misuse([[maybe_unused]] std::string_view words) {
#ifndef NDEBUG
  abort_with(words);
#endif
}

void abort_with(std::string_view words) {
  std::fprintf(stderr, "cordma: %.*s\n", static_cast<int>(words.size()), words.data());
  std::abort();
}

}  // namespace cordma::detail
