// What RDMA devices this host has, what they can do, and what happens to them.
#pragma once

#include <cordma/lib/requirements/common.hpp>
// The rest comes after those checks.
#include <cordma/coro/device/device_monitor.hpp>
#include <cordma/lib/inspection/rdma_device.hpp>
