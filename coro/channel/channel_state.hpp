#pragma once

#include <optional>

#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/channel/receiver.hpp>
#include <cordma/coro/channel/sender.hpp>

namespace cordma::detail {

// A channel from its hellos to its end. It is used on the strand, unless noted, and destroys itself
// in `on_ready`, once its connection has ended and its handle is gone.
class channel_state final : upper_protocol {
 public:
  static channel begin(connection_handle greeted, const channel_protocol& agreed);

  // From any thread, while the handle lives; of the protocol, only its limits.
  connection_access& lower() { return connection_; }
  const channel_protocol& protocol() const { return protocol_; }
  void release_handle() { scheduler_.dispatch(release_job_); }

  // The short cuts of send(bytes) and recv().
  [[gnu::always_inline]] bool send_at_once(std::span<const std::byte> bytes) {
    return sender_.send_at_once(bytes);
  }
  [[gnu::always_inline]] receive_slot* borrow_at_once() {
    receive_slot* const lent = receiver_.lend_at_once();
    if (lent == nullptr) return nullptr;
    is_empty(sender_.waiting()) ? sender_.send_what_is_due() : advance();
    return lent;
  }

  void start_send(operation& started);  // or a shutdown
  void start_receive(operation& started);
  void start_close(operation& started);

  void cancel_send(operation& pending, urgency how);
  void cancel_receive(operation& pending, urgency how);
  void on_grace_over(operation& pending);

  const channel_stats& stats() const { return totals_; }

 private:
  channel_state(connection_handle greeted, const channel_protocol& agreed);
  ~channel_state() = default;

  void on_ready() override;
  void close_in_background() override;
  void release_memory(const extent& memory) override;

  void advance();
  void take_in_frames();
  template <class Half>
  void cancel(Half& half, operation& pending, urgency how);
  template <class Half>
  void cancel_those(Half& half, urgency how, auto is_meant);
  void begin_closing();
  void continue_closing();
  void complete_close(operation& pending);
  void on_time_limit();
  void on_handle_released();
  void break_off(const error& cause);
  void count_as_work();

  connection_access connection_;
  scheduler& scheduler_;
  channel_protocol protocol_;
  channel_stats totals_{};
  channel_sender sender_{connection_, protocol_, totals_};
  channel_receiver receiver_{connection_, protocol_, totals_};
  operation_list closers_;
  timer time_limit_{callback::to<&channel_state::on_time_limit>(this)};
  error cause_;  // set once it has ended
  bool closing_ = false;
  bool counted_as_busy_ = false, counted_as_closing_ = false;
  std::optional<liveness> handle_life_{std::in_place};
  job release_job_{callback::to<&channel_state::on_handle_released>(this)};
};

}  // namespace cordma::detail
