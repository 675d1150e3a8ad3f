#pragma once

#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/channel/receiver.hpp>
#include <cordma/coro/channel/sender.hpp>

namespace cordma::detail {

// The state behind a channel, from its hellos to its end. It is used on the strand, unless noted,
// and is destroyed once it has ended and its handle is gone.
class channel_state final : public owned_state, upper_protocol {
 public:
  channel_state(state_handle opened, const channel_protocol& agreed);

  // Any thread may call these while the handle lives, but may read only the protocol's limits.
  connection_access& underlying() { return connection_; }
  const channel_protocol& protocol() const { return protocol_; }

  // The fast paths of send(bytes) and recv(), for a message of one frame.
  step attempt_send(operation& started) {
    const auto bytes = started.request<std::span<const std::byte>>();
    return sender_.try_send_whole(bytes) ? step::done : step::not_tried;
  }
  step attempt_receive(operation& started) {
    receive_slot* const lent =
        started.may_take() ? receiver_.try_lend_whole(started.is_awaited_in_place()) : nullptr;
    if (lent == nullptr) return step::not_tried;
    started.set_value(maker::make<message>(*lent));
    sender_.waiting().empty() ? sender_.send_what_is_due() : advance();
    return step::done;
  }
  void start_send(operation& started);  // or a shutdown
  void start_receive(operation& started);
  void start_close(operation& started);

  void cancel_send(operation& pending, urgency how);
  void cancel_receive(operation& pending, urgency how);
  void on_grace_over(operation& pending);

  void on_ready() override;
  const channel_stats& stats() const { return totals_; }

 private:
  void close_in_background() override;
  void for_each_buffer(const buffer_visitor& visit) override {
    sender_.for_each_buffer(visit);
    receiver_.for_each_buffer(visit);
  }
  void release_memory(const extent& memory) override;

  void advance();
  void take_in_frames();
  template <class Half>
  void cancel(Half& half, operation& pending, urgency how);
  template <class Half>
  void cancel_matching(Half& half, urgency how, auto matches);
  void begin_closing(const error& cause);
  void continue_closing();
  void on_close_timeout() { end(life_.timeout_error()); }
  void on_handle_released() override;
  void end(const error& cause);

  connection_access connection_;
  close_driver life_{get_scheduler(),
                     {connection_->options().close_timeout, connection_->options().cancel_grace},
                     callback::to<&channel_state::on_close_timeout>(this)};
  channel_protocol protocol_;
  channel_stats totals_{};
  channel_sender sender_{connection_, protocol_, totals_, life_};
  channel_receiver receiver_{connection_, protocol_, totals_};
  deferred_call next_advance_{callback::to<&channel_state::on_ready>(this)};
};

}  // namespace cordma::detail
