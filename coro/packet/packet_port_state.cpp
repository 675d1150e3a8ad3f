#include <cordma/coro/packet/packet_port_state.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

packet_port_state::packet_port_state(std::shared_ptr<scheduler> owner, network_interface where,
                                     address_claim claim, std::shared_ptr<frame_ring> ring,
                                     const packet_port_options& options)
    : owned_state(std::move(owner)),
      interface_(std::move(where)),
      address_claim_(std::move(claim)),
      ring_(std::move(ring)),
      announce_interval_(options.announce_interval),
      spin_(options.spin) {}

result<> packet_port_state::start() {
  std::vector<std::pair<int, callback>> wanted;
  for (const int fd : ring_->queue().descriptors()) {
    wanted.emplace_back(fd, callback::to<&packet_port_state::on_queue_event>(this));
  }
  wanted.emplace_back(address_claim_->descriptor(), callback::to<&packet_port_state::on_arp>(this));
  for (const auto& [fd, action] : wanted) {
    const auto id = get_scheduler().watch(fd, action);
    if (!id) return id.error();
    watches_.push_back(*id);
  }
  get_scheduler().loop().watch_only_asleep(watches_.front());
  get_scheduler().add(*this);
  if (address_claim_->speaks_arp() && announce_interval_.count() > 0) announce();
  check_interface();
  return {};
}

void packet_port_state::start_recv(operation& started) {
  if (started.request<std::size_t>() == 0) {
    return started.fail({errc::invalid_argument, "a batch must be allowed at least one frame"});
  }
  if (!ring_) return started.fail(cause_);
  receivers_.push_back(started);
  serve_receivers();
}

void packet_port_state::start_send(operation& started) {
  if (is_set(cause_)) return started.fail(cause_);
  const error fault = fault_in(started.request<std::span<const std::byte>>());
  if (is_set(fault)) return started.fail(fault);
  senders_.push_back(started);
  serve_senders();
}

error packet_port_state::fault_in(std::span<const std::byte> frame) const {
  const std::size_t size = frame.size();
  const auto header = take_header<ethernet_header>(frame);
  if (!header)
    return {errc::invalid_argument, "a frame starts with an Ethernet header of 14 bytes"};
  const std::size_t most =
      header->type == vlan_type ? interface_.largest_frame() : interface_.largest_untagged_frame();
  if (size <= most) return {};
  return {errc::message_too_large, text("the frame has ", size, " bytes, and the MTU of ",
                                        interface_.name, " allows ", most)};
}

// What arrived before a fault is delivered first.
bool packet_port_state::serve_receivers() {
  bool progressed = false;
  while (!receivers_.empty()) {
    operation& next = receivers_.front();
    const std::size_t most = next.request<std::size_t>();
    const result<bool> found = unclaimed_.empty() ? ring_->lend(most, unclaimed_, counts_) : false;
    if (!found) on_fault(found.error());
    if (found && *found) progressed = true;
    if (!unclaimed_.empty()) {
      if (!next.claim()) break;
      next.succeed(frame_ring::take_front(unclaimed_, most));
    } else if (is_set(cause_) && !(found && *found)) {
      next.fail(cause_);
      progressed = true;
    } else {
      break;
    }
  }
  if (progressed) spin_.record_activity();
  return progressed;
}

bool packet_port_state::serve_senders() {
  bool progressed = false;
  for (; !senders_.empty(); progressed = true) {
    operation& next = senders_.front();
    const auto sent = ring_->queue().try_send(next.request<std::span<const std::byte>>());
    if (!sent) {
      next.fail(sent.error());
    } else if (*sent) {
      ++counts_.sent;
      spin_.record_activity();
      next.succeed();
    } else {
      break;
    }
  }
  return progressed;
}

bool packet_port_state::poll() {
  const bool sent = serve_senders();
  return serve_receivers() || sent;
}

bool packet_port_state::wants_to_spin(time_point now) {
  return has_waiters() && spin_.wants_to_spin(now, [] { return false; });
}

// What came before the arming raises no event, so it looks once more.
bool packet_port_state::ready_to_sleep() {
  if (!has_waiters()) return true;
  if (is_set(cause_)) return false;
  if (auto armed = ring_->queue().arm(); !armed) {
    on_fault(armed.error());
    return false;
  }
  return !poll();
}

void packet_port_state::on_queue_event() {
  if (auto cleared = ring_->queue().clear_descriptors(); !cleared) on_fault(cleared.error());
}

void packet_port_state::on_arp() { counts_.arp_answers += address_claim_->answer_requests(); }

void packet_port_state::announce() {
  counts_.arp_announcements += address_claim_->announce();
  get_scheduler().timers().set(next_announcement_, after(clock::now(), announce_interval_));
}

// A socket hears nothing of the removal of an interface that is down, and the counts of drops must
// be read before they wrap.
void packet_port_state::check_interface() {
  if (address_claim_->has_lost_interface()) {
    return on_fault({errc::device_removed, text(interface_.name, " was removed")});
  }
  counts_.dropped = ring_->queue().dropped();
  get_scheduler().timers().set(next_check_, clock::now() + std::chrono::seconds(1));
}

packet_port_stats packet_port_state::stats() {
  if (ring_) counts_.dropped = ring_->queue().dropped();
  return counts_;
}

// The next poll ends the receivers.
void packet_port_state::on_fault(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  for (const watch_id each : std::exchange(watches_, {})) get_scheduler().unwatch(each);
  next_announcement_.cancel();
  next_check_.cancel();
  address_claim_.reset();
  senders_.finish_all(cause_);
}

void packet_port_state::close(const error& cause) {
  if (!ring_) return;
  cause_ = cause;
  on_fault(cause);
  receivers_.finish_all(cause);
  poller::unlink();
  unclaimed_ = {};
  counts_.dropped = ring_->queue().dropped();
  std::exchange(ring_, nullptr)->stop();
}

}  // namespace cordma::detail
