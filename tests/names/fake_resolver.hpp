// Defines getaddrinfo in place of the C library's, so that no query leaves this process.
//   quick.test        127.0.0.1
//   slow*.test        the same, once no `slow_resolver` holds it back
//   twice.test        the stand-in's IPv4 and IPv6 addresses
//   many.test         its IPv4 address twenty times, and then its IPv6 address
#pragma once

#include <cstddef>

#include <cordma/lib/base/immovable.hpp>

namespace test {

// Holds the slow names back until `release`, and counts their look-ups.
class slow_resolver : cordma::detail::immovable {
 public:
  slow_resolver();
  // Waits until no look-up is left in the resolver.
  ~slow_resolver();

  void release();
  std::size_t calls() const;
  std::size_t running() const;
  std::size_t most_at_once() const;
};

}  // namespace test
