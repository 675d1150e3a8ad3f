#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_type.hpp>

#include <exception>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <cordma/coro/asio/completion.hpp>
#include <cordma/coro/asio/executors.hpp>
#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {
namespace detail {

template <class T>
struct run_signature {
  using type = void(std::exception_ptr, T);
};
template <>
struct run_signature<void> {
  using type = void(std::exception_ptr);
};

// Calls the handler of async_run. If the reactor destroys the task, the handler gets `cancelled`,
// provided that an executor is left to run it.
template <class T, class Handler>
class run_report {
  using value_type = std::conditional_t<std::is_void_v<T>, bool, T>;

 public:
  explicit run_report(pending_handler<Handler> handler) : handler_(std::move(handler)) {}
  run_report(run_report&& other) noexcept : handler_(std::exchange(other.handler_, std::nullopt)) {}
  ~run_report() {
    if (!handler_ || !handler_->has_loop()) return;
    exception = std::make_exception_ptr(failure({errc::cancelled, "the reactor was destroyed"}));
    send<true>();
  }

  template <bool Later>
  void send() {
    pending_handler<Handler> handler = std::move(*handler_);
    handler_.reset();
    const auto route = handler.route();
    auto call = [handler = std::move(handler), escaped = exception,
                 given = std::move(value)]() mutable {
      if constexpr (std::is_void_v<T>) {
        (void)given;
        handler(std::move(escaped));
      } else {
        handler(std::move(escaped), given ? std::move(*given) : T());
      }
    };
    Later ? route.post(std::move(call)) : route.dispatch(std::move(call));
  }

  std::exception_ptr exception;
  std::optional<value_type> value;

 private:
  std::optional<pending_handler<Handler>> handler_;
};

template <class T, class Handler>
task<> run_and_report(task<T> work, run_report<T, Handler> report) {
  try {
    if constexpr (std::is_void_v<T>) {
      task<> owned = std::move(work);  // so that its frame is gone before the handler runs
      co_await owned;
    } else {
      co_await store_result(std::move(work), report.value);
    }
  } catch (...) {
    report.exception = std::current_exception();
  }
  report.template send<false>();
}

struct start_run {
  using executor_type = boost::asio::any_io_executor;
  executor_type get_executor() const noexcept { return operation_executor(get_scheduler()); }
  scheduler* get_scheduler() const { return reactor_access::scheduler_of(*loop).get(); }

  template <class Handler, class T>
  void operator()(Handler&& given, task<T> work) const {
    pending_handler<std::decay_t<Handler>> handler(std::forward<Handler>(given), get_scheduler());
    std::stop_source stop;
    if (auto slot = handler.slot(); slot.is_connected()) {
      slot.assign([forward = stop_forwarder{stop}](boost::asio::cancellation_type types) {
        if (is_terminal(types)) forward();
      });
    }
    loop->spawn(
        run_and_report(std::move(work), run_report<T, std::decay_t<Handler>>(std::move(handler))),
        stop.get_token());
  }

  reactor* loop;
};

}  // namespace detail

// Spawns the task on any reactor, from any thread, as an Asio operation with the signature
// void(std::exception_ptr[, T]). A terminal cancellation stops the task, which then ends as it
// chooses. T must be default-constructible, as for co_spawn.
template <class T, class Token>
auto async_run(reactor& loop, task<T> work, Token&& token) {
  return boost::asio::async_initiate<Token, typename detail::run_signature<T>::type>(
      detail::start_run{&loop}, token, std::move(work));
}

}  // namespace cordma
