#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <memory>

#include "tests/stand_in/capabilities.hpp"
#include "tests/stand_in/events.hpp"

namespace stand_in {

// The inline functions of verbs.h look for newer entry points just before a context.
struct extension_room {
  alignas(verbs_context) std::byte bytes[offsetof(verbs_context, context)]{};
};

// A device, with the one context that librdmacm keeps for it.
struct adapter : extension_room, ibv_context {
  adapter();
  void take_on(const capabilities& given);

  capabilities offers;
  event_queue<ibv_async_event> events;
  ibv_device identity{};
  bool removed = false;
  std::unique_ptr<adapter> predecessor;  // for the objects that are left on it
};

inline adapter& device_of(ibv_context* context) { return *static_cast<adapter*>(context); }

// The latest.
adapter& the_device();
void replace_device();

// As scripted_failure, for a call that goes to the kernel and so fails on a removed device.
int failure_on(device_lock& held, const char* call, ibv_context* context);

}  // namespace stand_in
