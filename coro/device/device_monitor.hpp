#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {

enum class device_change_kind { port_up, port_down, gid_changed, lid_changed, removed };
std::string to_string(device_change_kind kind);

struct device_change {
  device_change_kind kind{};
  std::uint32_t port = 0;  // 0 with `removed`

  friend bool operator==(const device_change&, const device_change&) = default;
};

// Reports the changes of one device from its opening on. Each monitor gets every change.
//
// Lifetime: it may outlive its reactor. Destroying it ends its waiters with `cancelled`. It
// releases a removed device as soon as its reactor runs, awaited or not; docs/devices.md has the
//   limits.
// Thread: it is awaited on the reactor's, but any thread may open or destroy it.
class device_monitor {
 public:
  // Errors: no_device; access_denied; resource_limit.
  static result<device_monitor> open(reactor& loop, std::string_view device_name);

  // The oldest change. Of equal unread changes only the latest is kept, so the last change reported
  // for a port is its state. `removed` comes last, and also stands for a fatal error. Errors:
  // device_removed after that. Cancelling loses no change.
  op<device_change> next();

 private:
  detail::state_handle state_;
};

}  // namespace cordma
