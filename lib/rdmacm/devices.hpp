// The devices that librdmacm has opened. It keeps one context for each, for the whole process.
#pragma once

#include <memory>
#include <string_view>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/block.hpp>
#include <cordma/lib/verbs/device.hpp>

namespace cordma::detail {

// Every caller gets the same device for the same context.
result<std::shared_ptr<device>> shared_device(ibv_context& context);

// no_device, with the way to get one, unless this host has one that we may use.
result<> require_device();

// Registers with the devices in use, or with the first if none is yet, so that a lack of locked
// memory shows now. Each registration counts against the limit, so the others wait for a first use.
result<> register_with_likely_devices(block& memory);

}  // namespace cordma::detail
