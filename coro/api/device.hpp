// What RDMA devices this host has, what they can do, and what happens to them.
#pragma once

#include <cordma/cordma.hpp>
#include <cordma/coro/device/device_monitor.hpp>
#include <cordma/lib/inspection/rdma_device.hpp>
