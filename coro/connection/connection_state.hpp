#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/connection/data_path.hpp>
#include <cordma/coro/connection/exposure_state.hpp>
#include <cordma/coro/connection/upper_protocol.hpp>
#include <cordma/coro/context/context_state.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/flow/backoff.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

error no_answer_within(std::chrono::milliseconds connect_timeout);

// A connection from its handshake to its end, on any transport. It is used on the strand, unless
// noted. It destroys itself once it has ended, its handle is gone, and all leases are back; so each
// member that can end it does that last.
class connection_state final : public data_path, immovable {
 public:
  // `on_handshake` is called when that is over, either way, and may drop the handle.
  static connection_handle begin(context_state& context, std::unique_ptr<link> connecting,
                                 const connection_options& options, callback on_handshake);

  const error& handshake_failure() const { return handshake_failure_; }
  bool has_found_listener() const { return traits().has_found_listener; }

  // From any thread, while the handle lives.
  scheduler& get_scheduler() const { return scheduler_; }
  const link_traits& traits() const { return link_->traits(); }
  void request_abort();
  void release_handle() { scheduler_.dispatch(release_job_); }

  template <class Request>
  void start_request(operation& started) {
    const auto& request = started.arguments<Request>();
    if (!outbound_.admit(started, request)) return;
    request.for_each_slice([this](const slice& memory) { context_->record_use_of(memory); });
    flush_later();
    outbound_.start(started, request);
  }
  void start_flush(operation& started) { outbound_.start_flush(started); }
  void start_receive(operation& started);
  void start_close(operation& started);

  // The `cancel` of the sending and receiving kinds, and their alarm, which ends the grace.
  void cancel(operation& pending, bool posted, urgency how);
  void on_grace_over(operation& pending);

  void add_exposure(exposure_state& granted);
  // False while a copy of the peer's is under way.
  bool try_revoke(exposure_state& granted);

  connection_stats stats();
  native_handles native() const { return link_->native(); }

 private:
  friend class connection_access;
  enum class phase { connecting, open, closing, ended };

  connection_state(context_state& context, std::unique_ptr<link> connecting,
                   const connection_options& options, callback on_handshake);
  ~connection_state();

  void on_ready() override;
  void flush() override;
  void close_in_background() override;
  void release_memory(const extent& memory) override;
  void open_short_cuts() override;
  receive_slot* borrow_answer() override;

  void flush_later() {
    if (!is_due_to_flush() && phase_ != phase::ended) context_->flush_later(*this);
  }
  void note_news() { context_->attend_later(*this); }
  void take_news();
  void finish_handshake(error failure);
  void on_fault();
  void begin_closing();
  void finish_closing();
  void continue_closing();
  void complete_close(operation& pending);
  void on_time_limit();
  void on_abort();
  void on_handle_released();
  void on_lease_return();
  bool try_withdraw(exposure_state& granted);
  void end(const error& cause);
  void settle();
  template <class Visitor>
  void for_each_operation(Visitor visit);

  std::shared_ptr<context_state> context_;
  scheduler& scheduler_;
  std::unique_ptr<link> link_;
  connection_options options_;
  phase phase_ = phase::connecting;
  upper_protocol* upper_ = nullptr;  // It holds the handle.
  callback on_handshake_;
  error handshake_failure_;
  list<exposure_state, exposure_state> exposures_;
  operation_list closers_;
  // Bounds the handshake, the closing, or the wait after the peer has left.
  timer time_limit_{callback::to<&connection_state::on_time_limit>(this)};
  error revocation_failure_;
  backoff brief_waits_;
  std::uint64_t added_at_last_wait_ = 0;
  bool lingering_ = false;
  bool counted_as_busy_ = false;
  std::optional<liveness> handle_life_{std::in_place};
  std::atomic<bool> abort_requested_ = false;
  job abort_job_{callback::to<&connection_state::on_abort>(this)};
  job release_job_{callback::to<&connection_state::on_handle_released>(this)};
};

inline connection_state& state_of(const operation_target& target) {
  return static_cast<connection_state&>(data_path::of(target));
}
inline connection_state& state_of(const connection_handle& handle) {
  return state_of(handle.target());
}
inline connection_state& state_of(const operation& pending) {
  return state_of(pending.plan().target);
}

}  // namespace cordma::detail
