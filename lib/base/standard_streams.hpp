// Keeps our descriptors off the numbers 0 to 2. A program may have closed those and still print,
// and its lines would then land in a buffer or on a connection.
#pragma once

#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// While one lives, each closed standard stream has a placeholder, on which reads and writes fail as
// before. Use it around a call that opens descriptors. It keeps errno.
class standard_streams_reserved : immovable {
 public:
  standard_streams_reserved();
  ~standard_streams_reserved();
};

}  // namespace cordma::detail
