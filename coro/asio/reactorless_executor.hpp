#pragma once

#include <boost/asio/execution.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>

#include <memory>
#include <mutex>
#include <utility>

namespace cordma::detail {

// For the timer of cancel_after, where an operation has no reactor and so ends inside the call that
// starts it. The timer's handler runs on a thread of Asio's, and the two share state that has no
// lock; so each holds `turn`.
class reactorless_executor {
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

  static boost::asio::execution_context& query(boost::asio::execution::context_t context) {
    return boost::asio::query(boost::asio::system_executor(), context);
  }
  static constexpr auto query(boost::asio::execution::blocking_t) {
    return boost::asio::execution::blocking_t(boost::asio::execution::blocking_t::never);
  }
  reactorless_executor require(boost::asio::execution::blocking_t::never_t) const { return *this; }

  friend bool operator==(const reactorless_executor&,
                         const reactorless_executor&) noexcept = default;

 private:
  std::shared_ptr<std::mutex> turn_;
};

}  // namespace cordma::detail
