// The devices that this process uses, which all its contexts share.
#pragma once

#include <memory>
#include <string_view>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/block.hpp>
#include <cordma/lib/rdma/device.hpp>

namespace cordma::detail {

// Every caller gets the same device for the same context.
result<std::shared_ptr<device>> shared_device(ibv_context& context);
result<std::shared_ptr<device>> shared_device(std::string_view name);

// Lets librdmacm close the context once its ids and its device's users are gone.
void forget_removed_device(const ibv_context* context);

// That of the devices in use, or with none in use of the host's; -1 unless they agree.
int likely_numa_node();

// Registers with the host's only device, or the only one in use. Each registration counts against
// the locked-memory limit, so with a choice of devices it only checks that one would fit.
result<> register_with_likely_device(block& memory);

}  // namespace cordma::detail
