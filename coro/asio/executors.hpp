// The executors that an operation offers where no Asio executor runs its reactor.
#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>

#include <memory>
#include <mutex>
#include <utility>

#include <cordma/coro/asio/completion.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// The properties that any_io_executor asks of both executors below.
template <class Executor>
struct never_blocking {
  static boost::asio::execution_context& query(boost::asio::execution::context_t context) {
    return boost::asio::query(boost::asio::system_executor(), context);
  }
  static constexpr auto query(boost::asio::execution::blocking_t) {
    return boost::asio::execution::blocking_t(boost::asio::execution::blocking_t::never);
  }
  Executor require(boost::asio::execution::blocking_t::never_t) const {
    return static_cast<const Executor&>(*this);
  }

  bool operator==(const never_blocking&) const noexcept = default;

 private:
  friend Executor;
  never_blocking() = default;
};

// Runs functions on a reactor that is not Asio's. A timer that is made with it waits on a thread of
// Asio's, but its handler runs on the reactor.
class reactor_executor : public never_blocking<reactor_executor> {
 public:
  explicit reactor_executor(scheduler& owner) : scheduler_(owner.shared_from_this(), &owner) {}

  // From any thread. A reactor that is destroyed first destroys the function.
  template <class Function>
  void execute(Function function) const {
    scheduler_->dispatch((new queued<Function>(*scheduler_, std::move(function)))->arrival);
  }

  bool operator==(const reactor_executor&) const noexcept = default;

 private:
  template <class Function>
  struct queued {
    queued(scheduler& target, Function given) : owner(target), function(std::move(given)) {}

    void arrive() { turn.request(owner); }
    void take_turn() {
      const std::unique_ptr<queued> self(this);
      if (!owner.is_closed()) function();
    }

    scheduler& owner;
    Function function;
    job arrival{callback::to<&queued::arrive>(this)};
    deferred_call turn{callback::to<&queued::take_turn>(this)};
  };

  std::shared_ptr<scheduler> scheduler_;
};

// The executor that an operation shows to adapters. cancel_after makes its timer with it, and
// needs that timer's handler to run on the same thread as the operation's.
inline boost::asio::any_io_executor operation_executor(scheduler* owner) {
  if (owner == nullptr || owner->is_closed() || owner->loop().asio_executor() != nullptr) {
    return default_executor(owner);
  }
  return reactor_executor(*owner);
}

// For the timer of cancel_after, where an operation has no reactor and so ends inside the call that
// starts it. The timer's handler runs on a thread of Asio's, and the two share state that has no
// lock; so each holds `turn`.
class reactorless_executor : public never_blocking<reactorless_executor> {
 public:
  explicit reactorless_executor(std::shared_ptr<std::mutex> turn) : turn_(std::move(turn)) {}

  template <class Function>
  void execute(Function function) const {
    boost::asio::post(boost::asio::system_executor(),
                      [turn = turn_, function = std::move(function)]() mutable {
                        const std::lock_guard held(*turn);
                        function();
                      });
  }

  bool operator==(const reactorless_executor&) const noexcept = default;

 private:
  std::shared_ptr<std::mutex> turn_;
};

}  // namespace cordma::detail
