// The transport for AWS EFA, and for libfabric's other providers.
#pragma once

#include <cordma/cordma.hpp>
#include <cordma/coro/libfabric/add_libfabric.hpp>
