// Messages of any size, with credits, over a connection.
#pragma once

#include <cordma/cordma.hpp>
#include <cordma/coro/channel/channel.hpp>
