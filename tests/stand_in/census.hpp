// Which objects are alive.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace stand_in {

enum class object {
  device_list,
  domain,
  region,
  window,
  completion_channel,
  completion_queue,
  queue_pair,
  shared_receive_queue,
  event_channel,
  id,
  flow,
};

// The addresses are inverted, so that a leak checker does not take them for owners.
std::vector<std::uintptr_t>& roll_of(object kind);

template <class T>
T* enrol(object kind, T* made) {
  roll_of(kind).push_back(~reinterpret_cast<std::uintptr_t>(made));
  return made;
}
void strike_off(object kind, const void* gone);

template <class T, class Visitor>
void for_each_live(object kind, Visitor visit) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): see roll_of.
  for (const std::uintptr_t each : roll_of(kind)) visit(*reinterpret_cast<T*>(~each));
}

// Ends a destroy call, and returns the errno. If there is one, the object is left for
// destroy_abandoned().
int destroy_unless(int number, const void* doomed, std::function<void()> destroy);

}  // namespace stand_in
