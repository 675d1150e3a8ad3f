#include <array>
#include <string>
#include <vector>

#include <cordma/coro/core/owned_state.hpp>
#include <cordma/coro/device/device_monitor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/inspection/rdma_device.hpp>
#include <cordma/lib/rdma/device_registry.hpp>
#include <cordma/lib/rdma/removal_watch.hpp>

namespace cordma {
namespace {

using namespace detail;

device_change change_in(const device_event& event) {
  const auto port = static_cast<std::uint32_t>(event.port);
  switch (event.type) {
    case IBV_EVENT_PORT_ACTIVE:
      return {device_change_kind::port_up, port};
    case IBV_EVENT_PORT_ERR:
      return {device_change_kind::port_down, port};
    case IBV_EVENT_GID_CHANGE:
      return {device_change_kind::gid_changed, port};
    case IBV_EVENT_LID_CHANGE:
      return {device_change_kind::lid_changed, port};
    default:
      return {device_change_kind::removed};
  }
}

// Turns one device's events into changes, and matches them with operations. Used on the strand.
class monitor_state final : public owned_state {
 public:
  monitor_state(std::shared_ptr<scheduler> owner, std::shared_ptr<device> adapter)
      : owned_state(std::move(owner)), adapter_(std::move(adapter)) {}

  result<> open() {
    if (get_scheduler().is_closed()) return error(errc::cancelled, "the reactor was destroyed");
    auto subscribed = adapter_->events().subscribe();
    if (!subscribed) return subscribed.error();
    events_ = std::move(*subscribed);
    events_->follow_ports();
    removal_ = removal_watch(*adapter_->native().device);
    for (const int fd :
         {events_->device_descriptor(), events_->relay_descriptor(), removal_.descriptor()}) {
      if (fd < 0) continue;
      const auto id = get_scheduler().watch(fd, callback::to<&monitor_state::take_events>(this));
      if (!id) return id.error();
      watches_.push_back(*id);
    }
    take_events();  // It may have gone before the watch began.
    return {};
  }

  void start_next(operation& started) {
    waiters_.push_back(started);
    deliver();
  }

  void deliver() {
    while (!waiters_.empty() && !unread_.empty() && waiters_.front().claim()) {
      waiters_.front().succeed(change_in(unread_.front()));
      unread_.erase(unread_.begin());
    }
    if (is_set(ending_) && unread_.empty()) waiters_.finish_all(ending_);
  }

 private:
  void take_events() {
    const bool is_gone = removal_.is_removed();
    for (const device_event& event : events_->take()) {
      if (event.type == IBV_EVENT_DEVICE_FATAL && !is_gone) return on_removal(event);
      if (event.type != IBV_EVENT_DEVICE_FATAL) enqueue(unread_, event);
    }
    if (is_gone) {
      forget_removed_device(&adapter_->native());  // which tells the other subscribers
      return on_removal({.type = IBV_EVENT_DEVICE_FATAL});
    }
    deliver();
  }

  void on_removal(const device_event& event) {
    enqueue(unread_, event);
    end({errc::device_removed, text(adapter_->traits().name, " failed or is gone")});
  }

  void on_handle_released() override {
    unread_.clear();
    end({errc::cancelled, "the monitor was destroyed"});
    destroy_later();
  }

  // A dead device's descriptor stays readable for ever, and its removal may wait for us.
  void end(error cause) {
    ending_ = std::move(cause);
    for (const watch_id id : std::exchange(watches_, {})) get_scheduler().unwatch(id);
    removal_ = {};
    events_.reset();
    adapter_.reset();
    deliver();
  }

  std::shared_ptr<device> adapter_;
  std::unique_ptr<device_events::subscription> events_;
  removal_watch removal_;
  std::vector<watch_id> watches_;
  std::vector<device_event> unread_;
  operation_queue waiters_;
  error ending_;
};

}  // namespace

std::string to_string(device_change_kind kind) {
  constexpr std::array names{"port up", "port down", "GID changed", "LID changed", "removed"};
  if (const auto index = static_cast<std::size_t>(kind); index < names.size()) return names[index];
  return text("unknown (", static_cast<int>(kind), ")");
}

result<device_monitor> device_monitor::open(reactor& loop, std::string_view device_name) {
  const auto& owner = reactor_access::scheduler_of(loop);
  if (owner->is_inherited()) return made_before_fork();
  auto adapter = shared_device(device_name);
  if (!adapter) {  // librdmacm leaves out a device that this user may not open.
    const error direct = rdma_device::open(device_name).error();
    return direct == errc::access_denied ? direct : adapter.error();
  }
  device_monitor made;
  auto* const state = new monitor_state(owner, std::move(*adapter));
  made.state_ = state->make_handle();
  result<> opened;
  owner->call([&] { opened = state->open(); });
  if (!opened) return opened.error();
  return made;
}

op<device_change> device_monitor::next() {
  static constexpr op_type type{.name = "next",
                                .start = on_target<&monitor_state::start_next>,
                                .serve = on_target<&monitor_state::deliver>};
  return {type, state_.target()};
}

}  // namespace cordma
