#include <algorithm>

#include <cordma/coro/verbs/request_id.hpp>
#include <cordma/coro/verbs/verbs_link.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/verbs/completion_error.hpp>

namespace cordma::detail {

verbs_link::verbs_link(verbs_transport& owner, cm_id id, settings wanted)
    : owner_(owner), wanted_(std::move(wanted)), id_(std::move(id)) {
  traits_.transport = verbs_transport::name;
  id_.set_handler(this);
}

admission verbs_link::add(const work& request, error& refusal) {
  if (request.kind == work_kind::expose) [[unlikely]] {
    return windows_.add(request, queues_->adapter(), *sends_, refusal);
  }
  return sends_->add(request, refusal);
}

admission verbs_link::add_receive(slice into, error& refusal) {
  if (!receives_->has_room()) return admission::no_room;
  result<ibv_sge> entry = ibv_sge{};
  if (into.size() != 0) {
    entry = entry_for(queues_->adapter(),
                      into.subslice(0, std::min(into.size(), traits_.max_transfer)));
  }
  if (!entry) {
    refusal = entry.error();
    return admission::refused;
  }
  receives_->add(*entry);
  return admission::borrowed;
}

// Receives go first: a send may tell the peer that they are there.
void verbs_link::post() {
  if (!queue_pair_ || is_set(fault_)) return;
  if (absorbing_) receives_->absorb(queues_->adapter());
  post_chain(receives_->take_chain());
  post_chain(sends_->take_chain());
}

template <class Request>
void verbs_link::post_chain(Request* chain) {
  if (chain == nullptr) return;
  ++counters.posts;
  if (auto posted = queue_pair_.post(*chain); !posted) on_failure(posted.error());
}

void verbs_link::on_completion(const ibv_wc& entry) {
  ++counters.completions;
  if (!request_id::unpack(entry.wr_id).is_receive) {
    if (error cause = sends_->on_completion(entry); is_set(cause)) [[unlikely]] {
      on_failed_entry(entry, std::move(cause));
    }
  } else if (entry.status == IBV_WC_SUCCESS) [[likely]] {
    if (!established_) note_early_data();
    receives_->on_success(entry);
  } else if (!is_set(fault_) || entry.status != IBV_WC_WR_FLUSH_ERR) {
    on_failed_entry(entry, from_completion(entry, "receive"));
  }
  announce();
}

void verbs_link::on_failed_entry(const ibv_wc& entry, error cause) {
  if (entry.status != IBV_WC_WR_FLUSH_ERR) {
    // A peer that refuses a request also disconnects, and that news can come first.
    if (fault_ == errc::closed && cause != errc::peer_lost) fault_ = {};
    return on_failure(std::move(cause));
  }
  if (is_set(fault_)) return;
  // On iWARP a peer's close shows as a flush first.
  const bool hung_up = queues_->adapter().traits().is_iwarp;
  on_failure(hung_up ? error(errc::closed, "the peer closed the connection") : std::move(cause));
  fault_is_a_flush_ = true;
}

void verbs_link::on_device_event(const device_event& event) {
  if (!queue_pair_ || event.queue_pair_number != queue_pair_.native()->qp_num) return;
  if (event.type == IBV_EVENT_COMM_EST) return note_early_data();
  const bool forbidden = event.type == IBV_EVENT_QP_ACCESS_ERR;
  on_failure({forbidden ? errc::access_denied : errc::device_error,
              text("the device reports \"", ::ibv_event_type_str(event.type), "\"",
                   forbidden ? "; the peer reached for memory that is not exposed to it" : "")});
}

void verbs_link::on_failure(error cause) {
  if (!is_set(fault_) || std::exchange(fault_is_a_flush_, false)) fault_ = std::move(cause);
  announce();
}

void verbs_link::shut_down() {
  if (!id_) return;
  if (queues_ != nullptr) close_queues();
  id_.set_handler(nullptr);
  const bool disconnecting = (established_ || accepted_) && id_.disconnect();
  if (disconnecting && !id_is_finished_) owner_.await_disconnection(std::move(id_));
  id_ = {};
}

// It never waits for flush entries, which some devices do not send: destroying the queue pair is
// what stops the device. Draining comes before that, since some devices then remove its entries.
void verbs_link::close_queues() {
  if (queue_pair_) {
    if (fault_is_a_flush_) queues_->take_device_events();
    queue_pair_.halt();
    queues_->drain(seat_);
  }
  windows_ = {};
  queue_pair_ = {};
  queues_->leave(seat_);
  sends_.reset();
  if (receives_) receives_->deregister();
  queues_ = nullptr;
}

}  // namespace cordma::detail
