// Lets an asio::awaitable go on at once, as a task does, if it runs within the reactor's turn and
// its operation needs no wait.
//
// Asio has no public way to do that, so this replaces its awaiter for cordma's operations. With a
// newer Boost than was tested they go through Asio's own, which differs only in speed.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/version.hpp>

#include <concepts>
#include <coroutine>
#include <memory>
#include <new>
#include <utility>

#include <cordma/coro/asio/tokens.hpp>

#if BOOST_VERSION < 109200

template <class T, std::derived_from<cordma::op<T>> Op, class Executor>
class boost::asio::detail::awaitable_async_op<void(cordma::result<T>), Op, Executor> {
  using handler = awaitable_async_op_handler<void(cordma::result<T>), Executor>;
  using operation = cordma::detail::handler_operation<T, handler, cordma::detail::in_frame>;

 public:
  [[gnu::always_inline]] awaitable_async_op(Op&& awaited, awaitable_frame_base<Executor>* frame,
                                            const auto&... /*location*/)
      : awaited_(awaited), frame_(frame) {}
  // Only before it is awaited.
  awaitable_async_op(awaitable_async_op&& other) noexcept
      : awaited_(other.awaited_), frame_(other.frame_) {}
  // The operation has been destroyed by now, since its handler owns the coroutine until then.
  [[gnu::always_inline]] ~awaitable_async_op() {}

  [[gnu::always_inline]] bool await_ready() {
    ::new (&operation_) operation(cordma::detail::plan_of(awaited_));
    start_ = operation_.start_in_place([this] {
      const auto state = frame_->await_transform(this_coro::cancellation_state).await_resume();
      return state.slot().is_connected();
    });
    return start_ == cordma::detail::in_place::finished;
  }

  void await_suspend(std::coroutine_handle<>) {
    frame_->after_suspend(
        [](void* awaiter) {
          auto& self = *static_cast<awaitable_async_op*>(awaiter);
          self.operation_.launch(handler(self.frame_->detach_thread(), self.result_), self.start_);
        },
        this);
  }

  [[gnu::always_inline]] cordma::result<T> await_resume() {
    if (start_ != cordma::detail::in_place::finished) [[unlikely]] {
      return handler::resume(result_);
    }
    return operation_.end_in_place();
  }

 private:
  cordma::op<T>& awaited_;
  awaitable_frame_base<Executor>* frame_;
  cordma::detail::in_place start_;
  typename handler::result_type result_;
  union {
    operation operation_;
  };
};

#endif
