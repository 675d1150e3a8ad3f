#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/base/time.hpp>
#include <cordma/lib/transport/ofi/buffered_endpoint.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::ofi {

// One context's libfabric domain on one provider and device, with the event queue and the
// completion queue that its endpoints share. It owns those endpoints.
class domain_queues : immovable {
 public:
  static result<std::unique_ptr<domain_queues>> open(fi_info& route, watcher& descriptors);

  // Whether it serves that route, and has room for another endpoint.
  bool can_serve(const fi_info& route) const;
  buffered_endpoint& add(buffered_endpoint::user& owner);

  void poll();
  bool arm();
  bool is_draining();
  timer_queue& timers() const { return timers_; }

  // For its endpoints.
  fid_domain& domain() const { return *domain_; }
  int event_descriptor() const { return events_.descriptor(); }
  result<> bind(buffered_endpoint& member);
  void request_service(buffered_endpoint& member) {
    if (!member.is_linked()) needs_service_.push_back(member);
  }
  void on_connected() { --unconnected_count_; }
  void start_ticking() { ticker_.set_running(true); }
  std::uint64_t empty_polls() const { return empty_polls_; }
  time_point last_empty_poll() const { return last_empty_poll_; }
  void linger(buffered_endpoint& member);
  void erase(buffered_endpoint& member);

 private:
  explicit domain_queues(timer_queue& timers) : timers_(timers) {}

  buffered_endpoint* owner_of(void* context);
  void on_events();
  void on_tick();
  bool read_completions();
  void drain_completions();
  void service_endpoints();

  std::string name_;
  handle<fid_fabric> fabric_;
  event_queue events_;
  handle<fid_domain> domain_;
  completion_queue completions_;
  list<buffered_endpoint, buffered_endpoint> needs_service_;
  slot_table<std::unique_ptr<buffered_endpoint>> endpoints_;
  std::size_t endpoint_count_ = 0;
  std::size_t unconnected_count_ = 0;
  unsigned polls_ = 0;
  std::unordered_map<const fid*, buffered_endpoint*> by_endpoint_;
  watcher::subscription event_watch_, completion_watch_;
  timer_queue& timers_;
  periodic_timer ticker_{timers_, tick_period, callback::to<&domain_queues::on_tick>(this)};
  std::uint64_t empty_polls_ = 0;
  time_point last_empty_poll_;
  bool has_unread_events_ = false;
  bool has_unread_completions_ = false;
};

}  // namespace cordma::detail::ofi
