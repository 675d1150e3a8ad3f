#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/rider.hpp>

namespace cordma::detail {

// A connection, as its rider sees it: what its operations do, but never waiting. Where there is no
// room or no message, the rider has news once there may be. Used on the strand, unless noted.
class carrier : pinned {
 public:
  using ticket = std::uint64_t;

  // From any thread.
  static connection_handle handle_of(connection given) { return std::move(given.state_); }

  carrier(connection_handle handle, rider& protocol)
      : handle_(std::move(handle)), state_(state_of(handle_)), link_(*state_.link_) {
    state_.rider_ = &protocol;
  }
  // The connection closes in the background, unless it was released.
  ~carrier() {
    if (handle_) state_.rider_ = nullptr;
  }
  connection_handle release() {
    state_.rider_ = nullptr;
    return std::move(handle_);
  }

  // From any thread.
  scheduler& home() const { return state_.home(); }
  const link_traits& traits() const { return state_.traits(); }
  const connection_options& options() const { return state_.options_; }
  void request_abort() { state_.request_abort(); }

  // One message, which must fit max_message_size. False if it did not go.
  bool send(std::span<const std::byte> head, std::span<const std::byte> tail = {}) {
    if (!state_.outbound_.is_clear()) return false;
    state_.flush_later();
    const admission outcome = link_.add_joined(head, tail);
    if (outcome == admission::refused) [[unlikely]] {
      end(link_.take_refusal());  // No news would follow, and the protocol cannot do without it.
    }
    return outcome == admission::copied;
  }
  // Sends off what was queued now, and not at the end of the turn.
  void post() { link_.post(); }
  // The next message, or null. The second may first wait for a moment, as recv() does.
  arrival* take() { return state_.take_at_once(); }
  [[gnu::always_inline]] arrival* take_answer() { return state_.borrow_at_once(); }
  std::size_t leases_held() const { return state_.inbound_.leases_held(); }

  // The memory is in use until `last_ticket` has finished, or the connection has ended.
  admission read(const slice& into, remote_place from) {
    if (traits().info.read_depth == 0) return admission::refused;
    return add([&] { return link_.add_read(into, from); });
  }
  admission expose(const slice& memory, grant& granted) {
    return add([&] { return link_.add_exposure(memory, rights::read, {}, granted); });
  }
  // It blocks while a peer that broke its word is in a copy. An error must end the connection.
  result<> revoke(const grant& granted);
  ticket last_ticket() const { return link_.counters.added; }
  bool has_finished(ticket request) const { return request <= link_.counters.finished; }
  // A hint, which may keep the reactor spinning until then.
  void expect_news(std::chrono::nanoseconds delay) const { state_.context_->expect_news(delay); }
  // So that the rider is asked to let go of it.
  void note_use_of(const slice& memory) const { state_.context_->note_use_of(memory); }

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
  admission add(auto request) {
    if (!state_.outbound_.is_clear()) return admission::no_room;
    state_.flush_later();
    const admission outcome = request();
    if (was_added(outcome)) link_.counters.awaited = last_ticket();
    return outcome;
  }

  connection_handle handle_;
  connection_state& state_;
  link& link_;
};

}  // namespace cordma::detail
