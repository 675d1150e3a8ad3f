#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include <cordma/coro/context/context_events.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// Counts a context's events, and keeps them for the user's handler until its turn. Used on the
// strand.
class event_log : immovable {
 public:
  using handler = std::shared_ptr<const std::function<void(const context_event&)>>;
  static constexpr std::size_t most_waiting = 4096;

  explicit event_log(scheduler& owner) : scheduler_(owner) {}

  // Gives the earlier one, which a job must not destroy.
  handler set_handler(handler given) { return std::exchange(handler_, std::move(given)); }
  void add(context_event::kind what, std::string_view peer_address, const error& cause);
  // The handler is not called again.
  void close();

  context_stats totals{};  // with the traffic of the connections that are gone

 private:
  struct entry {
    context_event::kind what;
    std::string peer_address;
    error cause;
  };

  std::uint64_t& count_of(context_event::kind what);
  void deliver();

  scheduler& scheduler_;
  handler handler_;
  std::list<entry> waiting_;
  bool is_closed_ = false;
  deferred_call delivery_{callback::to<&event_log::deliver>(this)};
};

}  // namespace cordma::detail
