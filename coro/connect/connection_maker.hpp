#pragma once

#include <memory>
#include <utility>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma::detail {

// Both from any thread. A bad argument shows when the operation is awaited.
op<connection> make_connect_op(std::shared_ptr<context_state> context, std::string_view address,
                               const connection_options& options);
op<connection> make_accept_op(std::shared_ptr<context_state> context,
                              std::unique_ptr<incoming> client, result<settings> wanted);

// The state of an operation that ends with a connection. Once it has finished it holds nothing of
// the strand's, so any thread may destroy it.
class connection_maker : context_member, immovable {
 public:
  static void cancel(operation& pending, urgency) {
    pending.target<connection_maker>().finish(pending.stop_reason());
  }
  static void start(operation& started);

  const op_target target;

 protected:
  connection_maker(std::shared_ptr<context_state> context, result<settings> wanted)
      : target{context ? &context->get_scheduler() : nullptr, this},
        context_(std::move(context)),
        wanted_(std::move(wanted)) {}
  ~connection_maker() = default;

  // Called once the options and the context are known to be good.
  virtual void begin(operation& started) = 0;
  // One at a time, each within connect_timeout. Success finishes the operation.
  void begin_handshake(result<std::unique_ptr<link>> begun);
  virtual void on_failed_handshake(const error& cause) = 0;
  void finish(result<connection> outcome);
  // Drops all else that it holds, as the operation finishes.
  virtual void release_resources() = 0;

  std::shared_ptr<context_state> context_;
  result<settings> wanted_;
  state_handle attempt_;  // of a connection_state

 private:
  void close(const error& cause) final { finish(cause); }
  void on_handshake();

  operation* pending_ = nullptr;
};

}  // namespace cordma::detail
