// What operations and async_run share in calling an Asio handler.
#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/recycling_allocator.hpp>
#include <boost/asio/system_executor.hpp>

#include <exception>
#include <type_traits>
#include <utility>

#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// Where a handler with no executor of its own runs. Off Asio that is the system executor, on which
// dispatch means in place, and so on the reactor's thread.
inline boost::asio::any_io_executor default_executor(const scheduler* owner) {
  const void* own =
      owner == nullptr || owner->is_closed() ? nullptr : owner->loop().asio_executor();
  if (own == nullptr) return boost::asio::system_executor();
  return *static_cast<const boost::asio::any_io_executor*>(own);
}

inline bool is_terminal(boost::asio::cancellation_type types) {
  return (types & boost::asio::cancellation_type::terminal) != boost::asio::cancellation_type::none;
}

template <class Handler>
auto allocator_of(const Handler& handler) {
  return boost::asio::get_associated_allocator(handler, boost::asio::recycling_allocator<void>());
}

// For a function that `dispatch` may call within a reactor's turn. Asio would keep its exception
// from the turn, and then merge it with the next one, or terminate.
template <class Function>
auto throwing_into_turn(Function function) {
  return [function = std::move(function)]() mutable {
    try {
      function();
    } catch (...) {
      if (strand::current() == nullptr) throw;
      static_cast<scheduler*>(strand::current())->interrupt_turn(std::current_exception());
    }
  };
}

// Submits functions to a handler's executor, with the handler's allocator.
template <class Executor, class Allocator>
struct handler_route {
  template <class Function>
  void dispatch(Function function) const {
    boost::asio::dispatch(
        executor, boost::asio::bind_allocator(allocator, throwing_into_turn(std::move(function))));
  }
  template <class Function>
  void post(Function function) const {
    boost::asio::post(executor, boost::asio::bind_allocator(allocator, std::move(function)));
  }

  Executor executor;
  Allocator allocator;
};

// A handler, with the work that it keeps outstanding on its executor.
template <class Handler>
class pending_handler {
  using executor = boost::asio::associated_executor_t<Handler, boost::asio::any_io_executor>;

 public:
  pending_handler(Handler handler, const scheduler* owner)
      : handler_(std::move(handler)),
        work_(boost::asio::get_associated_executor(handler_, default_executor(owner))),
        has_loop_(!std::is_same_v<
                      boost::asio::associated_executor_t<Handler, boost::asio::system_executor>,
                      boost::asio::system_executor> ||
                  (owner != nullptr && !owner->is_closed() &&
                   owner->loop().asio_executor() != nullptr)) {}

  auto slot() const { return boost::asio::get_associated_cancellation_slot(handler_); }
  auto allocator() const { return allocator_of(handler_); }

  // Returns a copy, so that the submitted function may own this object.
  auto route() const {
    return handler_route<executor, decltype(allocator())>{work_.get_executor(), allocator()};
  }
  // False if posting would mean one of Asio's own threads, which the caller never asked for.
  bool has_loop() const { return has_loop_; }

  // Call it on the handler's executor, since a cancellation slot is not thread-safe.
  template <class... Arguments>
  void operator()(Arguments&&... arguments) {
    slot().clear();
    std::move(handler_)(std::forward<Arguments>(arguments)...);
  }

 private:
  Handler handler_;
  boost::asio::executor_work_guard<executor> work_;
  bool has_loop_;
};

}  // namespace cordma::detail
