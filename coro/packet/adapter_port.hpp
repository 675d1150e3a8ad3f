#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <cordma/coro/packet/interface.hpp>
#include <cordma/lib/rdma/device.hpp>

namespace cordma::detail {

// The port of an RDMA adapter that a network interface stands for.
struct adapter_port {
  // `unsupported` if there is none, or if it cannot steer flows.
  static result<adapter_port> behind(const network_interface& where);

  // The frames that found no receive posted, on all its queue pairs; if the driver tells.
  std::optional<std::uint64_t> frames_without_buffer() const;

  std::shared_ptr<device> adapter;
  std::uint8_t number = 1;
};

}  // namespace cordma::detail
