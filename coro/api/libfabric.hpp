// The transport for hosts that have no RDMA: ofi+tcp://, and libfabric's other providers.
#pragma once

#include <cordma/cordma.hpp>
#include <cordma/coro/libfabric/add_libfabric.hpp>
