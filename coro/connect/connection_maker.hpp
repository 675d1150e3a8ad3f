#pragma once

#include <memory>
#include <utility>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma::detail {

// The state of an operation that ends with a connection. Once it has finished it holds nothing of
// the strand's, so any thread may destroy it.
class connection_maker : context_member, immovable {
 public:
  template <class Maker>
  static op<connection> op_for(const operation_kind& kind, std::shared_ptr<Maker> state) {
    scheduler* const sched = state->context_ ? &state->context_->get_scheduler() : nullptr;
    return op_holding<connection>(kind, sched, std::move(state));
  }
  template <class Maker>
  static void cancel(operation& pending, urgency) {
    pending.target<Maker>().finish(pending.stop_reason());
  }

 protected:
  connection_maker(std::shared_ptr<context_state> context, result<settings> wanted)
      : context_(std::move(context)), wanted_(std::move(wanted)) {}
  ~connection_maker() = default;

  // False if that has failed the operation.
  bool begin(operation& started);
  // One at a time, each within connect_timeout. Success finishes the operation.
  void shake_hands(result<std::unique_ptr<link>> begun);
  virtual void on_failed_handshake(const error& cause) = 0;
  void finish(result<connection> outcome);
  // Of all else that it holds, as the operation finishes.
  virtual void release_resources() = 0;

  std::shared_ptr<context_state> context_;
  result<settings> wanted_;
  connection_handle attempt_;

 private:
  void close(const error& cause) final { finish(cause); }
  void on_handshake();

  operation* pending_ = nullptr;
};

}  // namespace cordma::detail
