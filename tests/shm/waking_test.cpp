// Sleeping, waking, and what is polled.
#include <cstring>
#include <map>
#include <random>
#include <thread>

#include <cordma/lib/transport/shm/shm_transport.hpp>

#include "tests/shm/shm_bed.hpp"
#include "tests/shm_peer/hand_watcher.hpp"
#include "tests/support/counting.hpp"

using namespace test;

namespace {

constexpr std::uint32_t stress_messages = 1'000'000;

// From nothing to about the time that it takes the other side to fall asleep.
void dawdle(std::minstd_rand& random) {
  if (random() % 2 == 0) return;
  const auto end = std::chrono::steady_clock::now() + 1ns * (random() % 4000);
  while (std::chrono::steady_clock::now() < end) {
  }
}

// Each burst ends with a message that must be answered, so one lost wake-up is a hang. Now and
// then a burst overfills the ring, so that the sender sleeps for room.
task<> send_bursts(connection& peer, reactor& loop) {
  std::minstd_rand random(1);
  const std::vector<std::byte> filler(8192);
  for (std::uint32_t number = 0; number < stress_messages;) {
    const bool flood = random() % 200 == 0;
    for (std::uint32_t left = flood ? 80 : 1 + random() % 8; left-- != 0; ++number) {
      dawdle(random);
      const std::size_t size = left == 0 ? 0 : 1 + (flood ? 8191 : random() % 100);
      must(co_await peer.send(std::span(filler).first(size)).with_immediate(number));
      if (random() % 2 == 0) must(co_await loop.schedule());
    }
    must(co_await peer.recv());
  }
}

task<std::uint32_t> answer_bursts(connection& peer) {
  std::minstd_rand random(2);
  std::uint32_t in_order = 0;
  while (const auto next = co_await peer.recv()) {
    if (next->immediate() == in_order) ++in_order;
    dawdle(random);
    if (next->size() == 0) must(co_await peer.send(bytes_of("next")));
  }
  co_return in_order;
}

// Runs `body` as a client on a thread and a reactor of its own.
std::jthread client_thread(std::string address, reactor_kind kind, context_options options,
                           std::function<task<>(connection&, reactor&)> body) {
  return std::jthread([=] {
    const auto loop = make(kind);
    context owner(*loop, options);
    const auto run = [&]() -> task<> {
      connection peer = must(co_await owner.connect(address, {.keepalive = 0ms}));
      co_await body(peer, *loop);
    };
    loop->run(run());
  });
}

}  // namespace

TEST_CASE("a million randomly timed messages lose no wake-up") {
  alarm(600);  // The usual limit is too short under a sanitizer.
  uring_reactor loop;
  shm_bed t(loop, {.spin = 0us});
  const auto sender =
      client_thread(t.listening.address(), reactor_kind::asio, {.spin = 0us}, send_bursts);
  const auto serve = [&]() -> task<> {
    connection peer = must(co_await t.listening.accept());
    CHECK(co_await answer_bursts(peer) >= stress_messages);
    MESSAGE("the sender had to be woken ", peer.stats().posts, " times");
    CHECK(peer.stats().posts > 0);
  };
  loop.run(serve());
}

TASK_CASE("no system call is made while the other side is awake", reactor& loop) {
  constexpr context_options never_sleep{.spin = std::chrono::microseconds::max()};
  shm_bed t(loop, never_sleep);
  const auto echo = [](connection& peer, reactor&) -> task<> {
    while (const auto next = co_await peer.recv()) must(co_await peer.send(next->bytes()));
    CHECK(peer.stats().posts == 0);
  };
  const auto client = client_thread(t.listening.address(), reactor_kind::uring, never_sleep, echo);
  connection peer = must(co_await t.listening.accept());
  for (int round = 0; round < 200; ++round) {
    // After a pause the connection is no longer polled, and the doorbell has to do it.
    if (round % 20 == 0) must(co_await loop.sleep_for(5ms));
    co_await send_patterns(peer, 1, 64);
    co_await expect_patterns(peer, 1, 64);
  }
  CHECK(peer.stats().posts == 0);
}

TASK_CASE("a quick ping-pong holds up neither a timer nor another connection", reactor& loop) {
  constexpr context_options never_sleep{.spin = std::chrono::microseconds::max()};
  shm_bed t(loop, never_sleep);
  ends other = co_await t.connect_to(t.listening);
  const auto echo = [](connection& peer, reactor&) -> task<> {
    while (const auto next = co_await peer.recv()) must(co_await peer.send(next->bytes()));
  };
  const auto client = client_thread(t.listening.address(), reactor_kind::uring, never_sleep, echo);
  connection peer = must(co_await t.listening.accept());
  const turn_counter counter(loop);
  std::size_t most_in_a_turn = 0;
  bool over = false;
  const auto ping = [&]() -> task<> {
    std::size_t in_this_turn = 0, turn = 0;
    while (!over) {
      must(co_await peer.send(bytes_of("ping")));
      must(co_await peer.recv());
      if (std::exchange(turn, counter.turns) != counter.turns) in_this_turn = 0;
      most_in_a_turn = std::max(most_in_a_turn, in_this_turn++);
    }
  };
  const auto go_on_beside_it = [&]() -> task<> {
    for (int round = 0; round < 20; ++round) {
      must(co_await loop.sleep_for(1ms));
      co_await expect_healthy(other);
    }
    over = true;
  };
  co_await when_all(tasks(ping(), go_on_beside_it()));
  CHECK(most_in_a_turn <= detail::scheduler::operations_per_resume / 2);
}

TASK_CASE("an answer that comes at once does not renew a turn's share of copying", reactor& loop) {
  constexpr context_options never_sleep{.spin = std::chrono::microseconds::max()};
  constexpr std::size_t size = 1'000'000;
  shm_bed t(loop, never_sleep);
  const buffer near = t.allocate(size);
  const buffer far = t.allocate(size);
  const auto expose_and_echo = [&](connection& peer, reactor&) -> task<> {
    const exposure right = must(co_await peer.expose(far, rights::write));
    const auto advertisement = right.region().to_bytes();
    must(co_await peer.send(advertisement));
    while (const auto next = co_await peer.recv()) must(co_await peer.send(next->bytes()));
  };
  const auto client =
      client_thread(t.listening.address(), reactor_kind::uring, never_sleep, expose_and_echo);
  connection peer = must(co_await t.listening.accept());
  const message first = must(co_await peer.recv());
  const remote_region region = must(remote_region::from_bytes(first.bytes()));
  const turn_counter counter(loop);
  std::map<std::size_t, int> writes_in_turn;
  for (int round = 0; round < 500; ++round) {
    must(co_await peer.write(near, region));
    REQUIRE(++writes_in_turn[counter.turns] <= 6);  // 4 MiB, the one that crosses it, one resumed
    must(co_await peer.send(bytes_of("ping")));
    must(co_await peer.recv());
  }
}

TASK_CASE("a send or a receive that can finish at once does not suspend", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening, {.recv_depth = 2});
  must(co_await t.loop.schedule());
  const turn_counter counter(t.loop);
  co_await send_patterns(both.server, 25, 64);
  CHECK(counter.turns == 0);
  must(co_await t.loop.schedule());
  co_await expect_patterns(both.client, 25, 64);
  CHECK(counter.turns == 1);
}

TASK_CASE("a batch goes before a later write, a flush and an abort of the same turn", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening);
  const shared_memory far = co_await t.share(both.server, 8, rights::write);
  for (int way = 0; way < 3; ++way) {
    must(co_await t.loop.schedule());
    const turn_counter counter(t.loop);
    co_await send_patterns(both.client, 10, 64);
    if (way == 0) must(co_await both.client.write(bytes_of("word"), far.region));
    if (way == 1) must(co_await both.client.flush());
    if (way == 2) both.client.abort();
    co_await expect_patterns(both.server, 10, 64);
    CHECK(counter.turns == 0);
  }
}

TASK_CASE("a batch keeps its order through leases, copies and immediates", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening, {.recv_depth = 4});
  const buffer into = t.allocate(600);
  const auto size_of = [](std::uint32_t number) { return number * 37 % 600; };
  for (std::uint32_t number = 0; number < 200; ++number) {
    const auto bytes = pattern(size_of(number), number);
    if (number % 11 == 0) must(co_await both.client.send(bytes).with_immediate(number));
    if (number % 11 != 0) must(co_await both.client.send(bytes));
  }
  std::array<message, 3> held;
  for (std::uint32_t number = 0; number < 200; ++number) {
    if (number % 5 == 0) {
      const received got = must(co_await both.server.recv(into));
      REQUIRE(holds_pattern(into.bytes().first(got.size), size_of(number), number));
      continue;
    }
    const message& next = held.at(number % 3) = must(co_await both.server.recv());
    REQUIRE(holds_pattern(next.bytes(), size_of(number), number));
    REQUIRE(next.immediate() == (number % 11 == 0 ? std::optional(number) : std::nullopt));
  }
}

TASK_CASE("a sender with no room and a receiver with no message both sleep", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening);
  const std::size_t accepted = co_await t.stall(both.client);
  const auto last = pattern(8192, accepted);
  started sending(t.loop, both.client.send(last));
  started reading(t.loop, both.client.recv());
  must(co_await t.loop.sleep_for(20ms));
  const turn_counter counter(t.loop);
  must(co_await t.loop.sleep_for(100ms));
  CHECK(counter.turns <= 2);
  co_await expect_patterns(both.server, accepted + 1, 8192);
}

TEST_CASE("one peer's ring does not stand in for another's, as its socket may be closed") {
  cordma::detail::shm::doorbell bell{};
  REQUIRE(bell.prepare_to_sleep());
  CHECK(bell.ring(1));
  CHECK(bell.ring(2));
  bell.wake_up();
  CHECK_FALSE(bell.ring(3));
  CHECK_FALSE(bell.prepare_to_sleep());
}

TEST_CASE("only active connections are polled") {
  using namespace cordma::detail;
  hand_watcher watcher;
  shm::shm_transport transport(watcher);
  const settings wanted = must(settings::from({}));
  const endpoint place{.name = fresh_name()};
  const auto listening = must(transport.listen(place, wanted));
  listening->on_ready = callback::to<&shm::shm_transport::poll>(&transport);
  std::vector<std::unique_ptr<detail::link>> links;
  while (links.size() < 200) {
    links.push_back(must(transport.connect(place, wanted)));
    for (int i = 0; i < 2; ++i) watcher.look_at_sockets();
    links.push_back(must(transport.accept(listening->take(), wanted)));
    for (int i = 0; i < 2; ++i) watcher.look_at_sockets();
    REQUIRE(links.back()->is_established());
  }
  for (const auto& each : links) REQUIRE(each->peek() == nullptr);
  CHECK(transport.polled_count() == 200);
  for (int i = 0; i < 1000; ++i) transport.poll();
  CHECK(transport.polled_count() == 0);

  links[150]->send({}, {});
  links[150]->post();
  transport.poll();
  CHECK(transport.polled_count() == 1);
  CHECK(links[151]->peek() != nullptr);
}
