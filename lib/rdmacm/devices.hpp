// The devices that librdmacm has opened. It keeps one context for each, for the whole process.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/block.hpp>
#include <cordma/lib/verbs/device.hpp>

namespace cordma::detail {

// Short of descriptors, libibverbs says that there is no device; and if that happens while it loads
// its providers, it says so for the rest of the process. So this comes first.
result<> require_spare_descriptors();

// Every caller gets the same device for the same context.
result<std::shared_ptr<device>> shared_device(ibv_context& context);
result<std::shared_ptr<device>> shared_device(std::string_view name);

// no_device, with the names that there are.
error no_device_named(std::string_view name, std::span<const std::string> present);

// Whether a call that looks for devices failed for lack of something else.
bool is_shortage(int number);

// Lets librdmacm close the context once its ids and its device's users are gone.
void forget_removed_device(const ibv_context* context);

// no_device, with the way to get one, unless this host has one that we may use.
result<> require_device();

// That of the devices in use, or with none in use of the host's; -1 unless they agree.
int likely_numa_node();

// Registers with the host's only device, or the only one in use. Each registration counts against
// the locked-memory limit, so with a choice of devices it only checks that one would fit.
result<> register_with_likely_device(block& memory);

}  // namespace cordma::detail
