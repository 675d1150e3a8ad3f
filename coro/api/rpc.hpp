// Calls with deadlines and one-sided data, between a client and a server.
#pragma once

#include <cordma/cordma.hpp>
#include <cordma/coro/rpc/client.hpp>
#include <cordma/coro/rpc/server.hpp>
