// The devices that this process uses, which all its contexts share.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/block.hpp>
#include <cordma/lib/rdma/device.hpp>

namespace cordma::detail {

// librdmacm closes none of these contexts while a copy of the list, or a share of it, lives.
class context_list {
 public:
  // Empty if there is no device. Errors: resource_limit.
  static result<context_list> fetch();

  std::span<ibv_context* const> all() const { return all_; }
  bool has(const ibv_context& context) const { return std::ranges::count(all_, &context) != 0; }
  std::shared_ptr<ibv_context> share(ibv_context& context) const { return {owner_, &context}; }

 private:
  std::shared_ptr<ibv_context*> owner_;
  std::span<ibv_context* const> all_;
};

// Short of descriptors, libibverbs says that there is no device; and if that happens while it loads
// its providers, it says so for the rest of the process. So this comes first.
result<> require_spare_descriptors();

// no_device, with the names that there are.
error no_device_named(std::string_view name, std::span<const std::string> present);

// Whether a call that looks for devices failed for lack of something else.
bool is_shortage(int number);

// no_device, with the way to get one, unless this host has one that we may use.
result<> require_device();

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
