#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/transport/transport.hpp>
#include <cordma/lib/memory/pool.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

struct has_news;
struct needs_flush;

// A connection, as its context sees it.
class context_connection : public list_hook<context_connection>,
                           public list_hook<has_news>,
                           public list_hook<needs_flush> {
 public:
  virtual void on_news() = 0;
  virtual void flush() = 0;
  virtual void close_in_background() = 0;
  virtual void let_go_of(const extent& memory) = 0;

 protected:
  ~context_connection() = default;
};

// A listener, or a connect that is under way. It leaves the list when closed.
class context_member : public list_hook<context_member> {
 public:
  virtual void close(const error& cause) = 0;

 protected:
  ~context_member() = default;
};

// Drives one context's transports and connections in each turn. It stays on the scheduler past the
// end of its handle, until the last connection has closed. Used on the strand, unless noted.
class context_state final : public std::enable_shared_from_this<context_state>,
                            poller,
                            watcher,
                            pinned {
 public:
  static std::shared_ptr<context_state> open(std::shared_ptr<scheduler> home,
                                             std::chrono::microseconds spin);
  ~context_state();

  // From any thread.
  static std::vector<std::shared_ptr<context_state>> possible_users_of(const extent& memory);
  scheduler& home() const { return *home_; }
  pool& memory_pool() const { return *pool_; }
  result<> register_memory(block& memory) const;
  // Those that serve the scheme, the best first; for no scheme, all.
  result<std::vector<transport*>> transports_for(std::string_view scheme) const;

  void close() override;
  // Why nothing new may start, if it may not.
  error refusal() const;

  void add(context_member& member) { members_.push_back(member); }
  void add(context_connection& connection) { connections_.push_back(connection); }
  // It has ended, but may still have operations that wait for a lease.
  void retire(context_connection& connection);

  void attend_later(context_connection& connection) {
    if (!connection.list_hook<has_news>::is_linked()) with_news_.push_back(connection);
  }
  void flush_later(context_connection& connection) {
    if (!connection.list_hook<needs_flush>::is_linked()) to_flush_.push_back(connection);
  }

  void note_use_of(const slice& memory) const {
    extent* whole = slice_access::extent_of(memory);
    if (whole != nullptr && (whole->users.load(std::memory_order_relaxed) & bit_) == 0) {
      whole->users |= bit_;
    }
  }
  void let_go_of(const extent& memory);

 private:
  context_state(std::shared_ptr<scheduler> home, std::chrono::microseconds spin);

  void poll() override;
  void flush() override;
  bool ready_to_sleep(bool may_spin) override;
  result<subscription> watch(int fd, callback action) override;
  void unwatch(std::uint64_t id) override { home_->unwatch(id); }
  void leave_if_finished();

  std::shared_ptr<scheduler> home_;
  std::shared_ptr<context_state> while_polled_;  // itself
  std::shared_ptr<pool> pool_ = pool::shared();
  std::vector<std::unique_ptr<transport>> transports_;
  list<context_member, context_member> members_;
  list<context_connection, context_connection> connections_, ended_;
  list<context_connection, has_news> with_news_;
  list<context_connection, needs_flush> to_flush_;
  std::chrono::microseconds spin_;
  time_point spin_until_;
  std::uint64_t bit_ = 0;  // in extent::users
  bool active_ = false;
  bool closed_ = false;
};

}  // namespace cordma::detail
