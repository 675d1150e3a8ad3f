// Raw Ethernet: the frames that match a rule, in batches, past the socket layer.
#pragma once

#include <cordma/cordma.hpp>
#include <cordma/coro/packet/packet_port.hpp>
