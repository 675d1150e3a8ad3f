// Lists RDMA devices and queries their attributes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/inspection/device_attributes.hpp>
#include <cordma/lib/inspection/port_attributes.hpp>

struct ibv_context;

namespace cordma {

namespace detail {
struct rdma_device_access;
}

// This host's devices by name, those that this user may not open included. With none, or with no
// RDMA in the kernel, the list is empty. From any thread. Errors: resource_limit.
result<std::vector<device_identity>> list_devices();

// An open device, for queries.
class rdma_device {
 public:
  // Errors: no_device; access_denied; resource_limit.
  static result<rdma_device> open(std::string_view name);

  const device_identity& identity() const { return identity_; }
  result<device_attributes> attributes() const;

  result<std::vector<port_attributes>> ports() const;
  // The entries in use, by port and then by index.
  result<std::vector<gid_entry>> gids() const;

  // In ticks of `core_clock_khz`. Errors: unsupported.
  result<std::uint64_t> raw_clock() const;

 private:
  friend detail::rdma_device_access;
  rdma_device(std::shared_ptr<ibv_context> context, device_identity identity)
      : context_(std::move(context)), identity_(std::move(identity)) {}

  std::shared_ptr<ibv_context> context_;
  device_identity identity_;
};

namespace detail {

// Both return the GID entries in use, by port and then by index. The first fails with `unsupported`
// where the kernel or the provider lacks the call.
result<std::vector<gid_entry>> read_gids_at_once(ibv_context& context,
                                                 std::span<const port_attributes> ports);
result<std::vector<gid_entry>> read_gids_one_by_one(ibv_context& context,
                                                    std::span<const port_attributes> ports);

struct rdma_device_access {
  static rdma_device adopt(std::shared_ptr<ibv_context> context, device_identity identity) {
    return {std::move(context), std::move(identity)};
  }
  static ibv_context& context_of(const rdma_device& opened) { return *opened.context_; }
};

}  // namespace detail
}  // namespace cordma
