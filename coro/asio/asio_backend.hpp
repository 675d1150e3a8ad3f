#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <memory>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/base/standard_streams.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

// Memory for the few handlers that a reactor has pending. Asio's own cache keeps only two blocks.
// Any thread may use it.
class handler_memory {
 public:
  template <class T>
  struct allocator {
    using value_type = T;

    explicit allocator(handler_memory& source) : memory(&source) {}
    template <class Other>
    allocator(const allocator<Other>& other) : memory(other.memory) {}

    T* allocate(std::size_t count) { return static_cast<T*>(memory->take(count * sizeof(T))); }
    void deallocate(T* block, std::size_t) { memory->give_back(block); }
    friend bool operator==(const allocator&, const allocator&) = default;

    handler_memory* memory;
  };

 private:
  struct slot {
    alignas(std::max_align_t) std::array<std::byte, 320> bytes;
    std::atomic<bool> taken = false;
  };

  void* take(std::size_t size) {
    for (slot& each : slots_) {
      if (size > each.bytes.size()) break;
      if (!each.taken.load(std::memory_order_relaxed) && !each.taken.exchange(true)) {
        return each.bytes.data();
      }
    }
    return ::operator new(size);
  }

  void give_back(void* block) {
    auto* own =
        std::ranges::find_if(slots_, [&](slot& each) { return each.bytes.data() == block; });
    if (own == slots_.end()) return ::operator delete(block);
    own->taken.store(false, std::memory_order_release);
  }

  std::array<slot, 32> slots_;
};

// Runs a scheduler on an Asio executor. A pending wait counts as work for Asio. So descriptors and
// the timer are waited for only while the scheduler has work of its own, and io_context::run()
// returns when it has none.
template <class Executor>
class asio_backend final : public backend {
 public:
  // run() can drive it only if `io` is not null.
  asio_backend(scheduler& owner, const Executor& executor, boost::asio::io_context* io)
      : scheduler_(owner), io_(io) {
    const standard_streams_reserved streams;  // Asio opens its own descriptors for the first timer.
    parts_.emplace(executor);
  }

  // Watches a duplicate, since Asio closes what it is given, and takes each descriptor only once.
  result<> watch(watch_id id, int fd, readiness wanted) override {
    const int copy = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0) return from_errno("fcntl(F_DUPFD_CLOEXEC)", errno);
    auto entry = std::make_shared<registration>(parts_->executor);
    boost::system::error_code problem;
    if (entry->stream.assign(copy, problem)) {
      ::close(copy);
      return from_errno("epoll_ctl", problem.value());
    }
    descriptor& added = slot_of(id);
    added.entry = std::move(entry);
    added.id = id;
    added.wanted = wanted;
    added.own = std::make_unique<kept_from_children>(copy);
    added.flags_to_restore = ::fcntl(fd, F_GETFL);
    to_arm_.push_back(id);
    return {};
  }

  void unwatch(watch_id id) override {
    descriptor& removed = slot_of(id);
    removed.own.reset();
    ::close(std::exchange(removed.entry, nullptr)->withdraw());
    removed.wait = 0;
  }

  void wake() override {
    if (std::exchange(turn_posted_, true)) return;
    boost::asio::post(parts_->executor, handler([this] { turn_posted_ = false; }));
  }

  bool can_run() const override { return io_ != nullptr; }

  void run(const std::function<bool()>& finished) override {
    auto keep_running = boost::asio::make_work_guard(*io_);
    finished_ = &finished;
    while (finished_ != nullptr) {
      io_->restart();
      try {
        io_->run();
      } catch (...) {  // from one of the host's own handlers
        if (scheduler_.is_inherited()) throw;
        scheduler_.call([&, escaped = std::current_exception()] { scheduler_.report(escaped); });
      }
    }
    keep_running.reset();
    io_->restart();
  }

  void close() override {
    for (descriptor& each : parts_->descriptors) {
      if (each.entry) unwatch(each.id);
    }
    parts_.reset();
  }

  const void* asio_executor() const override { return &parts_->erased_executor; }

 private:
  // The host's own handlers wait no longer than this, and one turn.
  static constexpr std::chrono::microseconds time_slice{10};

  // Asio's record of a descriptor, which each wait keeps alive. With io_uring, Boost 1.81 would
  // give that record to the next descriptor while a cancelled wait is still in it, and then hang.
  struct registration : detail::immovable {
    explicit registration(const Executor& executor) : stream(executor) {}
    ~registration() { stream.release(); }

    // Cancels the wait, and gives the descriptor, for the caller to close.
    int withdraw() {
#ifdef BOOST_ASIO_HAS_IO_URING_AS_DEFAULT
      stream.cancel();
      return stream.native_handle();
#else
      return stream.release();  // Closing alone leaves it in the epoll set: its original is open.
#endif
    }

    boost::asio::posix::basic_stream_descriptor<Executor> stream;
  };

  struct descriptor {
    std::shared_ptr<registration> entry;
    watch_id id = 0;
    readiness wanted{};
    std::uint64_t wait = 0;  // the number of the pending one, or 0
    int flags_to_restore = -1;
    std::unique_ptr<kept_from_children> own;
  };

  // All that must be gone before the io_context is.
  struct parts {
    explicit parts(const Executor& given) : executor(given), erased_executor(given), timer(given) {}

    Executor executor;
    boost::asio::any_io_executor erased_executor;
    boost::asio::basic_waitable_timer<clock, boost::asio::wait_traits<clock>, Executor> timer;
    std::vector<descriptor> descriptors;
    std::optional<boost::asio::executor_work_guard<Executor>> work;
  };

  descriptor& slot_of(watch_id id) {
    auto& all = parts_->descriptors;
    const std::size_t index = slot_table<int>::index_of(id);
    if (all.size() <= index) all.resize(index + 1);
    return all[index];
  }

  // An Asio handler that runs `first` on the strand, and then takes turns.
  template <class Action>
  auto handler(Action first) {
    return boost::asio::bind_allocator(handler_memory::allocator<void>(memory_),
                                       [this, alive = scheduler_.shared_from_this(),
                                        first](boost::system::error_code outcome = {}) {
                                         if (outcome == boost::asio::error::operation_aborted)
                                           return;
                                         if (scheduler_.is_inherited()) return;
                                         const strand::hold holding(scheduler_);
                                         if (scheduler_.is_closed()) return;
                                         first();
                                         take_turns();
                                       });
  }

  void take_turns() {
    const time_point slice_end = scheduler_.read_clock() + time_slice;
    const bool is_in_run = finished_ != nullptr;  // which throws the exceptions itself
    bool idle = false;
    do {
      scheduler_.turn();
      if (scheduler_.is_closed()) return throw_escaped();
      if (finished_ != nullptr && (*finished_)()) {
        finished_ = nullptr;
        io_->stop();
        if (scheduler_.has_exception()) wake();
        break;
      }
      idle = !scheduler_.has_work() || scheduler_.ready_to_sleep(true);
    } while (!idle && !scheduler_.should_yield_to_host() &&
             scheduler_.last_clock_reading() < slice_end);

    if (!scheduler_.has_work()) {
      stop_waiting();
    } else {
      start_waiting();
      idle ? set_timer(scheduler_.next_deadline()) : wake();
    }
    if (!is_in_run) throw_escaped();
  }

  void throw_escaped() {
    if (auto escaped = scheduler_.take_exception()) std::rethrow_exception(escaped);
  }

  void start_waiting() {
    if (!parts_->work) parts_->work.emplace(parts_->executor);
    for (; !to_arm_.empty(); to_arm_.pop_back()) {
      const watch_id id = to_arm_.back();
      if (!scheduler_.is_watched(id)) continue;
      descriptor& armed = slot_of(id);
      const std::uint64_t wait = armed.wait = ++waits_;
      armed.entry->stream.async_wait(
          armed.wanted == readiness::readable ? boost::asio::posix::descriptor_base::wait_read
                                              : boost::asio::posix::descriptor_base::wait_write,
          handler([this, id, wait, kept = armed.entry] { on_readable(id, wait); }));
      // The first wait makes the file non-blocking, which its owner did not ask for.
      if (const int flags = std::exchange(armed.flags_to_restore, -1); flags >= 0) {
        ::fcntl(armed.entry->stream.native_handle(), F_SETFL, flags);
      }
    }
  }

  void on_readable(watch_id id, std::uint64_t wait) {
    if (slot_of(id).wait != wait) return;  // It ended just before it was cancelled.
    slot_of(id).wait = 0;
    to_arm_.push_back(id);
    scheduler_.on_readable(id);
  }

  void stop_waiting() {
    if (!parts_->work) return;
    for (descriptor& each : parts_->descriptors) {
      if (std::exchange(each.wait, 0) == 0) continue;
      each.entry->stream.cancel();
      to_arm_.push_back(each.id);
    }
    if (std::exchange(timer_due_, never) != never) parts_->timer.cancel();
    parts_->work.reset();
  }

  // A timer that is set for earlier stays, so that a timeout which does not fire costs no system
  // call.
  void set_timer(time_point due) {
    if (due == never || (due >= timer_due_ && timer_due_ > scheduler_.last_clock_reading())) return;
    timer_due_ = due;
    parts_->timer.expires_at(due);
    parts_->timer.async_wait(handler([] {}));
  }

  scheduler& scheduler_;
  boost::asio::io_context* io_;
  handler_memory memory_;
  std::optional<parts> parts_;
  std::vector<watch_id> to_arm_;
  std::uint64_t waits_ = 0;
  time_point timer_due_ = never;
  bool turn_posted_ = false;
  const std::function<bool()>* finished_ = nullptr;
};

}  // namespace cordma::detail
