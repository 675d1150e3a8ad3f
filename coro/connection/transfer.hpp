#pragma once

#include <cordma/lib/memory/remote_region.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma {

// Moves exactly local.size() bytes; a shorter region is invalid_argument.
struct transfer {
  slice local;
  remote_region remote;
};

}  // namespace cordma
