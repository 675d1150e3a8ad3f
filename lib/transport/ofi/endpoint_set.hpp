#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/rdm_endpoint.hpp>

namespace cordma::detail::ofi {

// The endpoints of one context. They are opened as connections need them.
class endpoint_set : immovable {
 public:
  explicit endpoint_set(timer_queue& timers) : timers_(timers) {}

  // One of that provider that takes a user. If the provider uses IP, it is at the local address.
  result<rdm_endpoint*> find(std::string_view scheme, const socket_address& local) {
    std::string place = text(scheme, "://", local.host());
    const auto fits = [&](const entry& each) {
      return each.place == place && each.endpoint->takes_users();
    };
    if (const auto found = std::ranges::find_if(entries_, fits); found != entries_.end()) {
      return found->endpoint.get();
    }
    const auto route = find_route(scheme, local);
    auto opened = route ? rdm_endpoint::open(**route, timers_) : route.error();
    if (!opened) return opened.error();
    return entries_.emplace_back(entry{std::move(place), std::move(*opened)}).endpoint.get();
  }

  void poll() {
    for (const entry& each : entries_) each.endpoint->poll();
  }
  bool has_spent() const { return std::ranges::any_of(entries_, is_spent); }
  void close_spent() { std::erase_if(entries_, is_spent); }
  void arm() {
    for (const entry& each : entries_) each.endpoint->arm();
  }
  void close() { entries_.clear(); }

 private:
  struct entry {
    std::string place;
    std::unique_ptr<rdm_endpoint> endpoint;
  };

  static bool is_spent(const entry& each) { return each.endpoint->is_spent(); }

  timer_queue& timers_;
  std::vector<entry> entries_;
};

}  // namespace cordma::detail::ofi
