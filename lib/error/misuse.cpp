#include <cstdio>
#include <cstdlib>

#include <cordma/lib/error/misuse.hpp>

namespace cordma::detail {

void report_misuse([[maybe_unused]] std::string_view words) {
#ifndef NDEBUG
  std::fprintf(stderr, "cordma: %.*s\n", static_cast<int>(words.size()), words.data());
  std::abort();
#endif
}

}  // namespace cordma::detail
