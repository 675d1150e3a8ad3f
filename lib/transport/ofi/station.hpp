#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/base/time.hpp>
#include <cordma/lib/transport/ofi/wire.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::ofi {

// One context's domain on one provider and device, with a queue of each kind for all its wires.
class station : immovable {
 public:
  static result<std::unique_ptr<station>> open(fi_info& route, watcher& descriptors);
  ~station();

  // Whether it is for that route, and has room for another wire.
  bool can_serve(const fi_info& route) const;
  wire& add(wire::user& owner);

  void poll();
  bool arm();
  timer_queue& timers() const { return timers_; }

  // For wires.
  fid_domain& domain() const { return *domain_; }
  int event_descriptor() const { return events_.descriptor(); }
  result<> bind(wire& member);
  void attend_to(wire& member) {
    if (!member.is_linked()) troubled_.push_back(member);
  }
  void note_connected() { --unconnected_count_; }
  void start_ticking() { ticker_.set_running(true); }
  std::uint64_t quiet_polls() const { return quiet_polls_; }
  time_point last_quiet_poll() const { return last_quiet_poll_; }
  void see_off(wire& member);
  void erase(wire& member);

 private:
  explicit station(timer_queue& timers) : timers_(timers) {}

  wire* owner_of(void* context);
  void on_events();
  void on_tick();
  bool read_completions();
  void drain_completions();
  void attend_to_troubled();

  std::string name_;
  handle<fid_fabric> fabric_;
  event_queue events_;
  handle<fid_domain> domain_;
  completion_queue completions_;
  list<wire, wire> troubled_;
  slot_table<std::unique_ptr<wire>> wires_;
  std::size_t wire_count_ = 0;
  std::size_t unconnected_count_ = 0;
  unsigned polls_ = 0;
  std::unordered_map<const fid*, wire*> by_endpoint_;
  watcher::subscription event_watch_, completion_watch_;
  timer_queue& timers_;
  periodic_timer ticker_{timers_, tick_period, callback::to<&station::on_tick>(this)};
  std::uint64_t quiet_polls_ = 0;
  time_point last_quiet_poll_;
  bool has_unread_events_ = false;
  bool has_unread_completions_ = false;
};

}  // namespace cordma::detail::ofi
