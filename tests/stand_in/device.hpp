#pragma once

#include <infiniband/verbs.h>

#include "tests/stand_in/capabilities.hpp"
#include "tests/stand_in/events.hpp"

namespace stand_in {

// The one device, with the one context that librdmacm keeps for it.
struct device {
  device();

  capabilities offers;
  event_queue<ibv_async_event> events;
  ibv_device identity{};
  ibv_context context{};
};

device& the_device();

}  // namespace stand_in
