#include <poll.h>

#include <algorithm>
#include <array>

#include <cordma/lib/base/time.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>
#include <cordma/lib/transport/ofi/station.hpp>

namespace cordma::detail::ofi {
namespace {

// The completion queue has an entry for each of their requests, so it cannot overrun.
constexpr std::size_t most_wires = 1024;
constexpr std::size_t queue_size = most_wires * wire::most_requests;
constexpr std::size_t batch_size = 32;
constexpr unsigned polls_for_each_look_at_events = 256;
constexpr int most_ticks_to_leave = 10;
constexpr std::chrono::milliseconds time_for_last_goodbyes{100};

std::string name_of(const fi_info& route) {
  return text(route.fabric_attr->prov_name, " ", route.fabric_attr->name, " ",
              route.domain_attr->name);
}

}  // namespace

result<std::unique_ptr<station>> station::open(fi_info& route, watcher& descriptors) {
  const closed_on_exec all_of_it;
  std::unique_ptr<station> made(new station(descriptors.timers()));
  made->name_ = name_of(route);
  auto fabric = open_fabric(route);
  if (!fabric) return fabric.error();
  made->fabric_ = std::move(*fabric);
  fid_domain* domain = nullptr;
  result<> outcome = made->events_.open(*made->fabric_);
  if (outcome)
    outcome = check("fi_domain", ::fi_domain(made->fabric_.get(), &route, &domain, nullptr));
  if (!outcome) return outcome.error();
  made->domain_.reset(domain);
  outcome = made->completions_.open(*made->fabric_, *domain, queue_size);
  if (!outcome) return outcome.error();
  if (scheme_of(route) == "ofi+tcp" && route.domain_attr->data_progress == FI_PROGRESS_MANUAL) {
    made->completions_.mute_signal();
  }

  auto watch = descriptors.watch_while_asleep(made->event_descriptor(),
                                              callback::to<&station::on_events>(made.get()));
  if (!watch) return watch.error();
  made->event_watch_ = std::move(*watch);
  watch = descriptors.watch_while_asleep(made->completions_.descriptor(), callback::nothing());
  if (!watch) return watch.error();
  made->completion_watch_ = std::move(*watch);
  return made;
}

// Only wires that are leaving are left. A device would lose a goodbye that it has yet to send.
station::~station() {
  const time_point deadline = clock::now() + time_for_last_goodbyes;
  for (bool sending = !wires_.empty(); sending && clock::now() < deadline;) {
    poll();
    sending = false;
    wires_.for_each([&](std::uint64_t, const auto& each) { sending |= each->sending_.any(); });
    pollfd awaited{completions_.descriptor(), POLLIN, 0};
    if (sending && completions_.arm()) ::poll(&awaited, 1, 10);
  }
}

bool station::can_serve(const fi_info& route) const {
  return wire_count_ < most_wires && name_ == name_of(route);
}

wire& station::add(wire::user& owner) {
  const std::uint64_t id = wires_.insert(nullptr);
  ++wire_count_;
  ++unconnected_count_;
  return *(*wires_.find(id) = std::make_unique<wire>(*this, id, owner));
}

result<> station::bind(wire& member) {
  fid_ep* const endpoint = member.endpoint_.get();
  by_endpoint_[&endpoint->fid] = &member;
  if (auto bound = check("fi_ep_bind", ::fi_ep_bind(endpoint, &events_.native(), 0)); !bound)
    return bound;
  return check("fi_ep_bind", ::fi_ep_bind(endpoint, &completions_.native(), FI_TRANSMIT | FI_RECV));
}

// It waits for the peer to hang up, since closing a socket with bytes unread resets the connection,
// and may take the goodbye with it. But a goodbye behind a full socket leaves only while this
// reactor runs, and a peer must never wait for that.
void station::see_off(wire& member) {
  start_ticking();
  if (!member.socket_) return;
  drain_completions();
  if (member.sending_.any()) erase(member);
}

void station::erase(wire& member) {
  if (member.endpoint_) by_endpoint_.erase(&member.endpoint_->fid);
  --wire_count_;
  if (!member.connected_) --unconnected_count_;
  wires_.erase(member.id_);
}

wire* station::owner_of(void* context) {
  const auto* const found = context != nullptr ? wires_.find(wire::id_in(context)) : nullptr;
  return found != nullptr ? found->get() : nullptr;
}

void station::poll() {
  if (has_unread_events_ || unconnected_count_ != 0 ||
      (wire_count_ != 0 && ++polls_ % polls_for_each_look_at_events == 0)) {
    on_events();
  }
  if (wire_count_ != 0 || std::exchange(has_unread_completions_, false)) read_completions();
  if (!is_empty(troubled_)) attend_to_troubled();
}

// No completion need follow a refusal to send, so then the ticker brings the next attempt.
bool station::arm() {
  if (has_unread_events_) return false;
  for (const wire& each : troubled_) {
    if (is_set(each.end_)) return false;
    start_ticking();
  }
  has_unread_completions_ = !completions_.arm();
  return !has_unread_completions_;
}

void station::on_events() {
  for (std::size_t left = batch_size; left != 0; --left) {
    auto next = events_.read();
    if (!next) break;
    if (const auto found = by_endpoint_.find(next->subject); found != by_endpoint_.end()) {
      found->second->on_event(*next);
    }
  }
  has_unread_events_ = !events_.arm();
}

void station::on_tick() {
  bool goes_on = false;
  wires_.for_each([&](std::uint64_t, const std::unique_ptr<wire>& each) {
    if (each->user_ == nullptr && ++each->ticks_since_leaving_ == most_ticks_to_leave)
      return erase(*each);
    goes_on |= each->user_ == nullptr || each->user_->on_tick();
  });
  ticker_.set_running(goes_on);
}

// True if there was any.
bool station::read_completions() {
  std::array<fi_cq_msg_entry, batch_size> entries;
  std::optional<completion_queue::failed_request> failure;
  const std::size_t count = completions_.read(entries, failure);
  for (const fi_cq_msg_entry& each : std::span(entries).first(count)) {
    if (wire* const owner = owner_of(each.op_context)) owner->on_completion(each);
  }
  if (wire* const owner = failure ? owner_of(failure->context) : nullptr)
    owner->on_failure(*failure);
  if (count != 0 || failure) return true;
  ++quiet_polls_;
  last_quiet_poll_ = clock::now();
  return false;
}

// Up to what is there now.
void station::drain_completions() {
  for (std::size_t left = wire_count_ * wire::most_requests; left != 0 && read_completions();)
    --left;
}

// The news of an end can overtake the packets before it.
void station::attend_to_troubled() {
  list<wire, wire> batch;
  batch.splice(batch.end(), troubled_);
  if (std::ranges::any_of(batch, [](const wire& each) { return is_set(each.end_); }))
    drain_completions();
  while (!is_empty(batch)) {
    wire& next = take_front(batch);
    if (!is_set(next.end_)) {
      next.retry();
      continue;
    }
    wire::user* const owner = next.user_;
    const error cause = next.end_;
    const std::vector<std::byte> data = std::move(next.rejection_);
    erase(next);
    if (owner != nullptr) owner->on_end(cause, data);
  }
}

}  // namespace cordma::detail::ofi
