#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/system_executor.hpp>

#include <memory>
#include <utility>

#include <cordma/coro/asio/completion.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// Runs functions on a reactor that is not Asio's. A timer that is made with it waits on a thread of
// Asio's, but its handler runs on the reactor.
class reactor_executor {
 public:
  explicit reactor_executor(scheduler& owner) : scheduler_(owner.shared_from_this(), &owner) {}

  // From any thread. A reactor that is destroyed first destroys the function.
  template <class Function>
  void execute(Function function) const {
    scheduler_->dispatch((new queued<Function>(*scheduler_, std::move(function)))->arrival);
  }

  static boost::asio::execution_context& query(boost::asio::execution::context_t context) {
    return boost::asio::query(boost::asio::system_executor(), context);
  }
  static constexpr auto query(boost::asio::execution::blocking_t) {
    return boost::asio::execution::blocking_t(boost::asio::execution::blocking_t::never);
  }
  reactor_executor require(boost::asio::execution::blocking_t::never_t) const { return *this; }

  friend bool operator==(const reactor_executor&, const reactor_executor&) noexcept = default;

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

}  // namespace cordma::detail
