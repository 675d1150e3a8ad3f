// Connections with traffic on each way to use more threads, or somebody else's loop.
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_future.hpp>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <deque>
#include <future>
#include <map>
#include <set>
#include <stdexcept>
#include <thread>

#include <cordma/asio.hpp>
#include <cordma/lib/base/file_descriptor.hpp>

#include "tests/support/bed.hpp"
#include "tests/support/sleep_check.hpp"

using namespace test;

namespace {

constexpr std::size_t rounds_per_visit = 40;
constexpr std::size_t exhibit_size = 20'000;
constexpr std::uint64_t exhibit_seed = 99;

// A server's part: lets the client read the exhibit, and echoes until it closes.
task<> host_visit(connection peer, slice exhibit, std::function<void()> on_message) {
  const exposure right = must(co_await peer.expose(exhibit, rights::read));
  const auto advertisement = right.region().to_bytes();
  must(co_await peer.send(advertisement));
  for (;;) {
    const auto next = co_await peer.recv();
    if (next.error() == errc::closed || next.error() == errc::cancelled) co_return;
    on_message();
    must(co_await peer.send(next.value().bytes()));
  }
}

task<> pay_visit(bed& t, const listener& listening, std::size_t visitor) {
  connection peer = must(co_await t.dial(listening));
  const message advertisement = must(co_await peer.recv());
  const remote_region exhibit = must(remote_region::from_bytes(advertisement.bytes()));
  for (std::size_t round = 0; round < rounds_per_visit; ++round) {
    const auto bytes = pattern(1 + 100 * round, visitor + round);
    must(co_await peer.send(bytes));
    const message echo = must(co_await peer.recv());
    REQUIRE(holds_pattern(echo.bytes(), bytes.size(), visitor + round));
    if (round % 10 != 0) continue;
    const buffer copy = t.allocate(exhibit_size);
    must(co_await peer.read(copy, exhibit));
    REQUIRE(holds_pattern(copy.bytes(), exhibit_size, exhibit_seed));
  }
  must(co_await peer.close());
}

// All at once, from a reactor on this thread.
void pay_visits(const listener& listening, std::size_t count) {
  uring_reactor loop;
  bed t(loop);
  std::vector<task<>> visits;
  for (std::size_t visitor = 0; visitor < count; ++visitor) {
    visits.push_back(pay_visit(t, listening, visitor));
  }
  loop.run(when_all(std::move(visits)));
}

task<> host_visits(bed& t, listener& listening, std::size_t count,
                   std::function<void()> on_message) {
  const buffer exhibit = t.allocate_pattern(exhibit_size, exhibit_seed);
  task_group visits(t.loop);
  for (; count != 0; --count) {
    connection peer = must(co_await listening.accept());
    visits.spawn(host_visit(std::move(peer), exhibit, on_message));
  }
  co_await visits.join();
}

struct counting_core {
  explicit counting_core(reactor_kind kind) : worker(make(kind)) {}

  task<> take_over(connection_request request, slice exhibit) {
    connection peer = must(co_await request.accept(worker.context()));
    const std::function<void()> count = [this] { ++messages_on[std::this_thread::get_id()]; };
    co_await host_visit(std::move(peer), exhibit, count);
  }

  std::map<std::thread::id, std::size_t> messages_on;
  reactor_thread worker;
};

}  // namespace

REACTOR_CASE("one port feeds a reactor on each of several threads") {
  constexpr std::size_t core_count = 3;
  constexpr std::size_t visits_per_core = 2;
  reactor_thread porter(make(kind));
  listener listening = must(porter.context().listen(setting("CORDMA_TEST_ADDRESS")));
  const buffer exhibit = must(porter.context().allocate(exhibit_size));
  fill(exhibit.bytes(), exhibit_seed);
  std::deque<counting_core> cores;
  while (cores.size() < core_count) cores.emplace_back(kind);

  const auto hand_out = [&]() -> task<> {
    for (std::size_t turn = 0; turn < core_count * visits_per_core; ++turn) {
      connection_request request = must(co_await listening.next_request());
      counting_core& next = cores[turn % core_count];
      next.worker.reactor().spawn(next.take_over(std::move(request), exhibit));
    }
  };
  auto visitors =
      std::async(std::launch::async, [&] { pay_visits(listening, core_count * visits_per_core); });
  porter.block_on(hand_out());
  porter.request_stop();  // A request that was handed out needs its listener's reactor no more.
  porter.join();
  visitors.get();

  std::set<std::thread::id> threads;
  for (counting_core& each : cores) {
    each.worker.request_stop();
    each.worker.join();
    REQUIRE(each.messages_on.size() == 1);
    CHECK(each.messages_on.begin()->second == visits_per_core * rounds_per_visit);
    threads.insert(each.messages_on.begin()->first);
  }
  CHECK(threads.size() == core_count);
}

REACTOR_CASE("plain threads use connections through reactor_threads, whose end loses nothing") {
  constexpr std::size_t count = 30;
  reactor_thread reader(make(kind));
  std::optional<reactor_thread> writer(std::in_place, make(kind));
  listener listening =
      must(reader.context().listen(setting("CORDMA_TEST_ADDRESS"), {.recv_depth = 2}));
  auto accepted =
      std::async(std::launch::async, [&] { return reader.block_on(listening.accept()); });
  connection out = must(writer->block_on(writer->context().connect(listening.address())));
  connection in = must(accepted.get());

  // Most of these are still with the writer when it is destroyed.
  for (std::size_t number = 0; number < count; ++number) {
    must(writer->block_on(out.send(pattern(2000, number))));
  }
  const std::jthread destroyer([&] { writer.reset(); });
  for (std::size_t number = 0; number < count; ++number) {
    CHECK(holds_pattern(must(reader.block_on(in.recv())).bytes(), 2000, number));
  }
  CHECK(failure_of(reader.block_on(in.recv())) == errc::closed);
}

TASK_CASE("a reactor_thread that an exception has stopped leaves no peer waiting", bed& t) {
  const deliberate_block for_the_worker;
  reactor_thread worker;
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  connection kept;
  const auto accept_and_throw = [&]() -> task<> {
    kept = must(co_await request.accept(worker.context()));
    co_await expect_patterns(kept, 1, 10);
    throw std::range_error("out of cheese");
  };
  worker.reactor().spawn(accept_and_throw());
  connection client = must(co_await dialing.outcome());
  co_await send_patterns(client, 1, 10);
  CHECK(failure_of(co_await client.recv()) == errc::closed);
  CHECK_THROWS_AS(worker.join(), std::range_error);
}

TEST_CASE("a foreign epoll loop drives a uring_reactor's connections") {
  std::uint32_t trigger = 0;
  SUBCASE("level-triggered") {}
  SUBCASE("edge-triggered") { trigger = EPOLLET; }
  constexpr std::size_t count = 3;
  uring_reactor loop;
  bed t(loop);
  listener listening = t.listen();
  std::size_t messages = 0;
  bool hosted = false;
  const auto host = [&]() -> task<> {
    const std::function<void()> count_message = [&] { ++messages; };
    co_await host_visits(t, listening, count, count_message);
    must(co_await loop.sleep_for(1ms));  // A timer must wake the loop too.
    hosted = true;
  };

  const detail::file_descriptor set(epoll_create1(EPOLL_CLOEXEC));
  const detail::file_descriptor visitors_left(eventfd(0, EFD_CLOEXEC));
  for (const int fd : {loop.native_handle(), visitors_left.get()}) {
    const std::uint32_t how = fd == visitors_left.get() ? EPOLLONESHOT : trigger;
    epoll_event interest{.events = EPOLLIN | how, .data = {.fd = fd}};
    REQUIRE(epoll_ctl(set.get(), EPOLL_CTL_ADD, fd, &interest) == 0);
  }
  auto visitors = std::async(std::launch::async, [&] {
    loop.spawn(host());
    pay_visits(listening, count);
    eventfd_write(visitors_left.get(), 1);
  });
  // With no timeout, so a lost wake-up cannot pass.
  for (bool left = false; !left || !hosted;) {
    epoll_event ready{};
    if (epoll_wait(set.get(), &ready, 1, -1) != 1) {
      REQUIRE(errno == EINTR);
    } else if (ready.data.fd == visitors_left.get()) {
      left = true;
    } else {
      loop.poll();
    }
  }
  visitors.get();
  CHECK(messages == count * rounds_per_visit);
}

TEST_CASE("reactors on strands serve connections from an io_context with several threads") {
  constexpr std::size_t count = 2;
  struct on_strand {
    explicit on_strand(boost::asio::io_context& io) : strand(boost::asio::make_strand(io)) {}

    // The host's own handlers share the count, with no lock but the strand.
    void on_message() {
      CHECK(strand.running_in_this_thread());
      ++counted;
      boost::asio::post(strand, [this] { ++counted; });
    }

    boost::asio::strand<boost::asio::io_context::executor_type> strand;
    asio_reactor loop{strand};
    bed t{loop};
    listener listening = t.listen();
    std::size_t counted = 0;
  };
  boost::asio::io_context io;
  std::array<on_strand, 2> servers{on_strand(io), on_strand(io)};
  std::vector<std::future<void>> parts;
  for (on_strand& each : servers) {
    task<> hosting = host_visits(each.t, each.listening, count, [&each] { each.on_message(); });
    parts.push_back(async_run(each.loop, std::move(hosting), boost::asio::use_future));
    parts.push_back(std::async(std::launch::async, [&each] { pay_visits(each.listening, count); }));
  }
  // They return by themselves, once the last connection has closed.
  std::vector<std::jthread> threads;
  while (threads.size() < 3) threads.emplace_back([&] { io.run(); });
  threads.clear();
  for (std::future<void>& each : parts) each.get();
  for (const on_strand& each : servers) CHECK(each.counted == 2 * count * rounds_per_visit);
}

// The other thread's destructor waits for this reactor, which is waiting for that thread.
TASK_CASE("a reactor that waits for another thread lets it destroy a buffer in use", bed& t) {
  const auto destroy = [](reactor& loop, buffer doomed, std::chrono::hours delay) -> task<> {
    (void)co_await loop.sleep_for(delay);
    const deliberate_block block;
    doomed = {};
  };
  for (const bool by_block_on : {true, false}) {
    ends both = co_await t.connect();
    std::vector<std::byte> own(100);
    buffer memory = must(t.context.register_memory(own));
    started receiving(t.loop, both.server.recv(memory));
    {
      const deliberate_block block;
      reactor_thread other;
      if (by_block_on) {
        other.block_on(destroy(other.reactor(), std::move(memory), 0h));
      } else {
        other.reactor().spawn(destroy(other.reactor(), std::move(memory), 1h));
      }
    }
    CHECK(failure_of(co_await receiving.outcome()) == errc::cancelled);
  }
}
