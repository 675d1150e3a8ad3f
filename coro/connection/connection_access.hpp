#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/upper_protocol.hpp>

namespace cordma::detail {

// A connection, as its rider sees it: what its operations do, but never waiting. Where there is no
// room or no message, the rider has news once there may be. Used on the strand, unless noted.
class connection_access : immovable {
 public:
  using ticket = std::uint64_t;

  // From any thread.
  static connection_handle handle_of(connection given) { return std::move(given.state_); }

  connection_access(connection_handle handle, upper_protocol& protocol)
      : handle_(std::move(handle)), state_(state_of(handle_)), link_(*state_.link_) {
    state_.upper_ = &protocol;
  }
  // The connection closes in the background, unless it was released.
  ~connection_access() {
    if (handle_) state_.upper_ = nullptr;
  }
  connection_handle release() {
    state_.upper_ = nullptr;
    return std::move(handle_);
  }

  // From any thread.
  scheduler& get_scheduler() const { return state_.get_scheduler(); }
  const link_traits& traits() const { return state_.traits(); }
  const connection_options& options() const { return state_.options_; }
  void request_abort() { state_.request_abort(); }

  // One message, which must fit max_message_size. False if it did not go.
  bool send(std::span<const std::byte> head, std::span<const std::byte> tail = {}) {
    if (!state_.outbound_.is_clear()) return false;
    state_.flush_later();
    const message_tail rest{tail};
    const submit_result outcome = link_.send(head, {}, &rest);
    if (outcome == submit_result::refused) [[unlikely]] {
      end(link_.take_refusal());  // No news would follow, and the protocol cannot do without it.
    }
    return outcome == submit_result::copied;
  }
  // Sends off what was queued now, and not at the end of the turn.
  void post() { link_.post(); }
  // The next message, or null. The second may first wait for a moment, as recv() does.
  receive_slot* take() { return state_.take_at_once(); }
  [[gnu::always_inline]] receive_slot* take_answer() { return state_.borrow_at_once(); }
  std::size_t leases_held() const { return state_.inbound_.leases_held(); }

  // The memory is in use until `last_ticket` has finished, or the connection has ended.
  submit_result read(const slice& into, remote_place from) {
    if (traits().info.read_depth == 0) return submit_result::refused;
    return add([&] { return link_.one_sided(one_sided_kind::read, into, from); });
  }
  submit_result expose(const slice& memory, grant& granted) {
    return add([&] { return link_.expose(memory, rights::read, {}, granted); });
  }
  // It blocks while a peer that broke its word is in a copy. An error must end the connection.
  result<> revoke(const grant& granted);
  ticket last_ticket() const { return link_.counters.added; }
  bool has_finished(ticket request) const { return request <= link_.counters.finished; }
  // A hint, which may keep the reactor spinning until then.
  void expect_event(std::chrono::nanoseconds delay) const { state_.context_->expect_event(delay); }
  // So that the rider is asked to let go of it.
  void record_use_of(const slice& memory) const { state_.context_->record_use_of(memory); }

  bool was_closed_here() const { return state_.outbound_.was_closed_here(); }
  bool is_closing() const { return state_.phase_ == connection_state::phase::closing; }
  void close();
  // What has arrived can still be taken.
  void end(const error& cause);
  bool has_ended() const { return state_.phase_ == connection_state::phase::ended; }
  // Once it has.
  const error& cause() const { return state_.inbound_.cause(); }
  bool was_aborted() const { return state_.abort_requested_; }
  bool was_delivered(ticket request) const { return has_finished(request) && !link_.counters.lost; }

 private:
  submit_result add(auto request) {
    if (!state_.outbound_.is_clear()) return submit_result::no_room;
    state_.flush_later();
    const submit_result outcome = request();
    if (was_added(outcome)) link_.counters.awaited = last_ticket();
    return outcome;
  }

  connection_handle handle_;
  connection_state& state_;
  link& link_;
};

}  // namespace cordma::detail
