// Many peers by address, with channels that are made when first needed.
#pragma once

#include <cordma/channel.hpp>
#include <cordma/coro/mesh/mesh.hpp>
