#include <algorithm>
#include <array>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/domain_queues.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {
namespace {

// The completion queue has an entry for each request of each endpoint, so it cannot overrun.
constexpr std::size_t most_endpoints = 1024;
constexpr std::size_t queue_size = most_endpoints * buffered_endpoint::most_requests;
constexpr std::size_t batch_size = 32;
constexpr unsigned polls_for_each_look_at_events = 256;
constexpr int most_linger_ticks = 10;
constexpr int most_drain_ticks = 2;  // The first may come at once.

std::string name_of(const fi_info& route) {
  return text(route.fabric_attr->prov_name, " ", route.fabric_attr->name, " ",
              route.domain_attr->name);
}

}  // namespace

result<std::unique_ptr<domain_queues>> domain_queues::open(fi_info& route, watcher& descriptors) {
  const closed_on_exec close_on_exec;
  std::unique_ptr<domain_queues> made(new domain_queues(descriptors.timers()));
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
                                              callback::to<&domain_queues::on_events>(made.get()));
  if (!watch) return watch.error();
  made->event_watch_ = std::move(*watch);
  watch = descriptors.watch_while_asleep(made->completions_.descriptor(), callback::nothing());
  if (!watch) return watch.error();
  made->completion_watch_ = std::move(*watch);
  return made;
}

// Closing would make a device drop the disconnects that it has not sent yet.
bool domain_queues::is_draining() {
  bool sending = false;
  endpoints_.for_each([&](std::uint64_t, const auto& each) {
    sending |= each->sending_.any() && each->linger_ticks_ < most_drain_ticks;
  });
  return sending;
}

bool domain_queues::can_serve(const fi_info& route) const {
  return endpoint_count_ < most_endpoints && name_ == name_of(route);
}

buffered_endpoint& domain_queues::add(buffered_endpoint::user& owner) {
  const std::uint64_t id = endpoints_.insert(nullptr);
  ++endpoint_count_;
  ++unconnected_count_;
  return *(*endpoints_.find(id) = std::make_unique<buffered_endpoint>(*this, id, owner));
}

result<> domain_queues::bind(buffered_endpoint& member) {
  fid_ep* const endpoint = member.endpoint_.get();
  by_endpoint_[&endpoint->fid] = &member;
  if (auto bound = check("fi_ep_bind", ::fi_ep_bind(endpoint, &events_.native(), 0)); !bound)
    return bound;
  return check("fi_ep_bind", ::fi_ep_bind(endpoint, &completions_.native(), FI_TRANSMIT | FI_RECV));
}

// An endpoint lingers until the peer hangs up, because closing a socket with unread bytes resets
// the connection and may lose the disconnect. But a disconnect behind a full socket is sent only
// while this reactor runs, and a peer must never wait for that. Such an endpoint closes at once.
void domain_queues::linger(buffered_endpoint& member) {
  start_ticking();
  if (!member.socket_) return;
  drain_completions();
  if (member.sending_.any()) erase(member);
}

void domain_queues::erase(buffered_endpoint& member) {
  if (member.endpoint_) by_endpoint_.erase(&member.endpoint_->fid);
  --endpoint_count_;
  if (!member.connected_) --unconnected_count_;
  endpoints_.erase(member.id_);
}

buffered_endpoint* domain_queues::owner_of(void* context) {
  const auto* const found =
      context != nullptr ? endpoints_.find(buffered_endpoint::id_in(context)) : nullptr;
  return found != nullptr ? found->get() : nullptr;
}

void domain_queues::poll() {
  if (has_unread_events_ || unconnected_count_ != 0 ||
      (endpoint_count_ != 0 && ++polls_ % polls_for_each_look_at_events == 0)) {
    on_events();
  }
  if (endpoint_count_ != 0 || std::exchange(has_unread_completions_, false)) read_completions();
  if (!is_empty(needs_service_)) service_endpoints();
}

// A send that got FI_EAGAIN may be followed by no completion, so the ticker triggers the retry.
bool domain_queues::arm() {
  if (has_unread_events_) return false;
  for (const buffered_endpoint& each : needs_service_) {
    if (is_set(each.fault_)) return false;
    start_ticking();
  }
  has_unread_completions_ = !completions_.arm();
  return !has_unread_completions_;
}

void domain_queues::on_events() {
  for (std::size_t left = batch_size; left != 0; --left) {
    auto next = events_.read();
    if (!next) break;
    if (const auto found = by_endpoint_.find(next->subject); found != by_endpoint_.end()) {
      found->second->on_event(*next);
    }
  }
  has_unread_events_ = !events_.arm();
}

void domain_queues::on_tick() {
  bool goes_on = false;
  endpoints_.for_each([&](std::uint64_t, const std::unique_ptr<buffered_endpoint>& each) {
    if (each->user_ == nullptr && ++each->linger_ticks_ == most_linger_ticks) return erase(*each);
    goes_on |= each->user_ == nullptr || each->user_->on_tick();
  });
  ticker_.set_running(goes_on);
}

// Returns whether there was any completion.
bool domain_queues::read_completions() {
  std::array<fi_cq_msg_entry, batch_size> entries;
  std::optional<completion_queue::failed_request> failure;
  const std::size_t count = completions_.read(entries, failure);
  for (const fi_cq_msg_entry& each : std::span(entries).first(count)) {
    if (buffered_endpoint* const owner = owner_of(each.op_context)) owner->on_completion(each);
  }
  if (buffered_endpoint* const owner = failure ? owner_of(failure->context) : nullptr)
    owner->on_failure(*failure);
  if (count != 0 || failure) return true;
  ++empty_polls_;
  last_empty_poll_ = clock::now();
  return false;
}

// The bound covers all completions that can be in the queue now.
void domain_queues::drain_completions() {
  for (std::size_t left = endpoint_count_ * buffered_endpoint::most_requests;
       left != 0 && read_completions();)
    --left;
}

// Retries unsent packets, and reports failed endpoints. A shutdown event can overtake the packets
// before it, so the completions are drained first.
void domain_queues::service_endpoints() {
  list<buffered_endpoint, buffered_endpoint> batch;
  batch.splice(batch.end(), needs_service_);
  if (std::ranges::any_of(batch, [](const buffered_endpoint& each) { return is_set(each.fault_); }))
    drain_completions();
  while (!is_empty(batch)) {
    buffered_endpoint& next = take_front(batch);
    if (!is_set(next.fault_)) {
      next.retry();
      continue;
    }
    buffered_endpoint::user* const owner = next.user_;
    const error cause = next.fault_;
    const std::vector<std::byte> data = std::move(next.rejection_);
    erase(next);
    if (owner != nullptr) owner->on_end(cause, data);
  }
}

}  // namespace cordma::detail::ofi
