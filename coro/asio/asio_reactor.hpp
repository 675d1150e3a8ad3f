#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/io_context.hpp>

#include <memory>
#include <mutex>
#include <vector>

#include <cordma/coro/asio/asio_backend.hpp>
#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/coro/reactor/uring_reactor.hpp>

namespace cordma {
namespace detail {

// An io_context destroys its handlers, and with them their buffers, after its services have shut
// down. This one stops the devices first.
class asio_shutdown_service final : public boost::asio::execution_context::service {
 public:
  static inline boost::asio::execution_context::id id;

  explicit asio_shutdown_service(boost::asio::execution_context& owner) : service(owner) {}

  void add(const std::shared_ptr<scheduler>& member) {
    const std::lock_guard lock(mutex_);
    std::erase_if(members_, [](const auto& each) { return each.expired(); });
    members_.push_back(member);
  }

 private:
  void shutdown() override {
    for (const auto& each : members_) {
      if (const auto member = each.lock()) member->close();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<scheduler>> members_;
};

}  // namespace detail

// A reactor on an Asio executor, beside the program's own handlers. It and the io_context may be
// destroyed in either order.
//
// Pending operations, undelivered sends, closing connections and live exposures keep
// io_context::run() from returning; nothing else does.
class asio_reactor : public reactor {
 public:
  // Drive it with io.run(), or with run(task), which stops and restarts `io` when it is done.
  explicit asio_reactor(boost::asio::io_context& io) { attach(io.get_executor(), &io); }

  // Give it a strand where many threads run the context. Unless the executor is an io_context's
  // own, run(task) throws `unsupported`: use async_run.
  explicit asio_reactor(const boost::asio::any_io_executor& executor) {
    if (const auto* plain = executor.target<boost::asio::io_context::executor_type>()) {
      attach(*plain, &plain->context());
    } else {
      attach(executor, nullptr);
    }
  }

  // The executor that it runs on. Any thread may ask, until the io_context is destroyed.
  const boost::asio::any_io_executor& get_executor() const {
    return *static_cast<const boost::asio::any_io_executor*>(scheduler_->loop().asio_executor());
  }

 private:
  template <class Executor>
  void attach(const Executor& executor, boost::asio::io_context* io) {
    scheduler_->attach(std::make_unique<detail::asio_backend<Executor>>(*scheduler_, executor, io));
    boost::asio::execution_context& owner =
        boost::asio::query(executor, boost::asio::execution::context);
    boost::asio::use_service<detail::asio_shutdown_service>(owner).add(scheduler_);
  }
};

namespace detail {

struct own_io_context {
  boost::asio::io_context io{1};
};

struct standalone_asio_reactor final : own_io_context, asio_reactor {
  standalone_asio_reactor() : asio_reactor(io) {}
};

}  // namespace detail

// io_uring, or Asio's epoll where that is refused.
inline std::unique_ptr<reactor> make_reactor() {
  try {
    return std::make_unique<uring_reactor>();
  } catch (const failure&) {
    return std::make_unique<detail::standalone_asio_reactor>();
  }
}

}  // namespace cordma
