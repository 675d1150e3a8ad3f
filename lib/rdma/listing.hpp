// Which devices librdmacm has opened. It keeps one context for each, for the whole process.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>

struct ibv_context;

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

}  // namespace cordma::detail
