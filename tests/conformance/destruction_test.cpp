// Everything is destroyed, in one order after another, while work of every kind is pending.
#include <algorithm>
#include <numeric>

#include <cordma/asio.hpp>

#include "tests/support/bed.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

enum class thing { connection, listener, buffer, context, frames, reactor, io_context };
enum class moment { between_turns, with_no_turn, in_a_continuation };

class scene {
 public:
  explicit scene(reactor_kind kind) {
    if (kind == reactor_kind::uring) {
      loop_ = std::make_unique<uring_reactor>();
    } else {
      io_ = std::make_unique<boost::asio::io_context>();
      loop_ = std::make_unique<asio_reactor>(*io_);
    }
    t_ = std::make_unique<bed>(*loop_, context_options{.spin = 0us});
    loop_->run(prepare());
    start_work();
    take_turns();
  }

  void destroy(thing which, moment when) {
    if (when == moment::in_a_continuation && can_turn_ && which != thing::io_context) {
      const foreign caller = destroy_when_resumed(which);
      while (!caller.done()) take_turns(true);
    } else {
      destroy_now(which);
    }
    if (when != moment::between_turns) return;
    take_turns();
    // With the context gone nothing may wait for long, and a stranded waiter would hang this.
    while (!t_ && can_turn_ && !frames_.empty() && waiters_ != 0) take_turns();
  }

  // Once everything is gone.
  void audit() {
    right_ = {};
    server_ = {};
    REQUIRE(holds_pattern(lease_.bytes(), 10, 0));
    REQUIRE(holds_pattern(own_, own_.size(), canary));
    REQUIRE(held_by_waiters_.use_count() == 1);
  }

 private:
  static constexpr std::uint64_t canary = 7;
  static constexpr std::size_t size = 512;

  task<> prepare() {
    ends both = co_await t_->connect(
        {.max_message_size = size, .send_depth = 4, .recv_depth = 2, .cancel_grace = 1ms});
    denial_ = as_reported(both.client, errc::access_denied);
    client_ = std::move(both.client);
    server_ = std::move(both.server);
    listener_ = t_->listen();
    memory_ = must(t_->context.register_memory(own_));
    right_ = must(co_await server_.expose(memory_.subslice(0, size), rights::write));
    co_await send_patterns(server_, 1, 10);
    lease_ = must(co_await client_.recv());
  }

  // The server never reads, so some sends stay posted, and others wait behind them.
  void start_work() {
    frames_.push_back(wait_for(client_.recv(memory_.subslice(size, size))));
    frames_.push_back(wait_for(client_.write(memory_.subslice(2 * size, size), right_.region())));
    for (int i = 0; i < 10; ++i) {
      frames_.push_back(wait_for(client_.send(memory_.subslice(3 * size, size))));
    }
    frames_.push_back(wait_for(client_.flush()));
    frames_.push_back(wait_for(listener_.next_request()));
    frames_.push_back(wait_for(t_->dial(listener_)));
    client_.recv()([held = held_by_waiters_](result<message>) {});
    loop_->spawn(sleep_holding(held_by_waiters_));
  }

  template <class T>
  foreign wait_for(op<T> operation) {
    ++waiters_;
    const result<T> kept = co_await std::move(operation);
    --waiters_;
    const error cause = kept.error();
    // A write can meet the exposure's end, and a handshake the listener's.
    CHECK_MESSAGE((!cause.code() || cause == errc::cancelled || cause == errc::closed ||
                   cause == denial_ || cause == errc::rejected || cause == errc::refused),
                  cause);
    co_await std::suspend_always();
  }
  task<> sleep_holding(std::shared_ptr<int>) { (void)co_await loop_->sleep_for(1h); }
  foreign destroy_when_resumed(thing which) {
    must(co_await loop_->schedule());
    destroy_now(which);
  }

  void destroy_now(thing which) {
    if (which == thing::connection) client_ = {};
    if (which == thing::listener) listener_ = {};
    if (which == thing::context) t_.reset();
    if (which == thing::frames) frames_.clear();
    if (which == thing::reactor) loop_.reset();
    if (which == thing::io_context) io_.reset();
    can_turn_ &= which != thing::reactor && which != thing::io_context;
    if (which != thing::buffer) return;
    memory_ = {};
    fill(own_, canary);
  }

  // A turn cannot be had from Asio's poll(), which does not return while handlers are ready.
  void take_turns(bool only_one = false) {
    for (int left = only_one ? 1 : 4; left != 0 && can_turn_; --left) {
      if (io_) {
        io_->restart();
        io_->poll_one();
      } else {
        static_cast<uring_reactor&>(*loop_).poll();
      }
    }
  }

  std::vector<std::byte> own_ = std::vector<std::byte>(4 * size);
  std::shared_ptr<int> held_by_waiters_ = std::make_shared<int>();
  std::unique_ptr<boost::asio::io_context> io_;
  std::unique_ptr<reactor> loop_;
  std::unique_ptr<bed> t_;
  connection client_, server_;
  listener listener_;
  buffer memory_;
  exposure right_;
  message lease_;
  std::vector<foreign> frames_;
  errc denial_{};
  std::size_t waiters_ = 0;
  bool can_turn_ = true;
};

void destroy_in_orders(reactor_kind kind, std::size_t every_nth) {
  std::vector<int> order(kind == reactor_kind::asio ? 7 : 6);
  std::iota(order.begin(), order.end(), 0);
  std::optional<std::size_t> descriptors;
  std::size_t number = 0;
  do {
    if (number++ % every_nth != 0) continue;
    CAPTURE(number);
    scene doomed(kind);
    for (const int next : order) {
      doomed.destroy(static_cast<thing>(next),
                     static_cast<moment>((number + number / 6 + next) % 3));
    }
    doomed.audit();
    await_background_calls();
    if (!descriptors) descriptors = open_descriptors();
    REQUIRE(open_descriptors() == *descriptors);
  } while (std::ranges::next_permutation(order).found);
}

// A service that owns its reactor, and that one of its own tasks keeps alive.
struct service {
  explicit service(boost::asio::io_context& io) : loop(io) {}
  asio_reactor loop;
  task_group group{loop};
};

task<> hold_for(std::shared_ptr<service> owner, std::chrono::nanoseconds time) {
  must(co_await owner->loop.sleep_for(time));
}

task<> destroy_own_service(std::shared_ptr<service> owner, int& steps) {
  must(co_await owner->loop.schedule());
  ++steps;
  owner.reset();
  ++steps;
}

}  // namespace

REACTOR_CASE("things can be destroyed in many orders, with work pending") {
  destroy_in_orders(kind, kind == reactor_kind::asio ? 101 : 17);
}

TEST_SUITE("exhaustive") {
  REACTOR_CASE("things can be destroyed in every order, with work pending") {
    alarm(600);
    destroy_in_orders(kind, 1);
  }
}

TEST_CASE("an io_context may go while a task holds the last reference to its reactor") {
  auto io = std::make_unique<boost::asio::io_context>();
  auto owner = std::make_shared<service>(*io);
  owner->loop.spawn(hold_for(owner, 1h));
  const std::weak_ptr<service> watched = std::exchange(owner, nullptr);
  io->poll_one();
  CHECK_FALSE(watched.expired());
  io.reset();
  CHECK(watched.expired());
}

TEST_CASE("a task may hold the last reference to its own reactor") {
  for (int way = 0; way < 4; ++way) {
    CAPTURE(way);
    boost::asio::io_context io;
    auto owner = std::make_shared<service>(io);
    int steps = 0;
    task<> work = way % 2 == 0 ? hold_for(owner, 1us) : destroy_own_service(owner, steps);
    way < 2 ? owner->loop.spawn(std::move(work)) : owner->group.spawn(std::move(work));
    const std::weak_ptr<service> watched = std::exchange(owner, nullptr);
    io.run();
    CHECK(watched.expired());
    CHECK(steps == 2 * (way % 2));
  }
}
