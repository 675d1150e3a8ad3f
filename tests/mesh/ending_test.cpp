// Failing, cancelling, closing and destroying.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>

#include <algorithm>
#include <csignal>
#include <random>
#include <thread>

#include <cordma/asio.hpp>

#include "tests/mesh/meshes.hpp"
#include "tests/support/child.hpp"

using namespace test;

TASK_CASE("a failed send names its peer, and the next connects again", bed& t) {
  mesh own = open_mesh(t);
  const std::string address = open_mesh(t).address();
  const peer_id absent = must(own.add_peer(address));
  started behind(t.loop, own.send(absent, bytes_of("lost")));
  const error cause = failure_of(co_await own.send(absent, bytes_of("lost")));
  CHECK(cause == errc::refused);
  CHECK(mentions(cause, address));
  CHECK(failure_of(co_await behind.outcome()) == errc::refused);
  co_await expect_nothing(own);

  mesh present = open_mesh_at(t, address);
  co_await tell(own, absent, "found");
  co_await expect_words(present, "found");
}

TASK_CASE("a lost peer fails its sends, and shows once, after its messages", bed& t) {
  mesh own = open_mesh(t), revived = open_mesh(t);
  channel doomed = co_await pose_as_mesh(t, own, revived.address(), 'a');
  const peer_id peer = id_of(own, revived);
  for (std::size_t number = 0; number < 40; ++number) {
    const auto bytes = pattern(unbundled_size, number);
    must(co_await doomed.send(bytes));
  }
  co_await tell(own, peer, "so far");
  must(co_await doomed.recv());
  const auto large = pattern(100'000, 0);
  started stalled(t.loop, own.send(peer, large)), behind(t.loop, own.send(peer, {}));
  must(co_await t.loop.schedule());
  doomed.abort();
  CHECK(failure_of(co_await stalled.outcome()) == errc::peer_lost);
  CHECK(failure_of(co_await behind.outcome()) == errc::peer_lost);
  co_await tell(own, peer, "again");
  co_await expect_words(revived, "again");

  std::size_t number = 0;
  envelope next = must(co_await own.recv());
  for (; next.body; next = must(co_await own.recv())) {
    CHECK(holds_pattern(next.body->bytes(), unbundled_size, number++));
  }
  CHECK(number >= 40 - small_mesh().connection.recv_depth);  // An abort loses what is unsent.
  CHECK(next.from == peer);
  CHECK(next.body.error() == errc::peer_lost);
  CHECK(mentions(next.body.error(), revived.address()));
  co_await expect_nothing(own);
}

TASK_CASE("a cancelled send is never delivered, and a cancelled recv loses nothing", bed& t) {
  mesh own = open_mesh(t), other = open_mesh(t);
  const peer_id peer = id_of(own, other);
  CHECK(failure_of(co_await own.send(peer, bytes_of("unconnected")).timeout(0s)) ==
        errc::timed_out);
  const std::size_t sent = co_await fill_up(own, peer);
  {
    const auto large = pattern(100'000, 0);
    started stopped(t.loop, own.send(peer, large)), destroyed(t.loop, own.send(peer, large));
    const started in_line(t.loop, own.send(peer, large));
    stopped.request_stop();
    CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
    destroyed.destroy();
  }
  co_await expect_numbered(other, 1, sent);
  {
    const auto large = pattern(100'000, 0);
    CHECK(failure_of(co_await own.send(peer, large).timeout(0s)) == errc::timed_out);
    started stopped(t.loop, other.recv());
    const started destroyed(t.loop, other.recv());
    stopped.request_stop();
    CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
  }
  co_await tell(own, peer, "next");
  co_await expect_words(other, "next");
}

TASK_CASE("among random timeouts and idle closes, just the sends that succeeded arrive", bed& t) {
  constexpr std::size_t count = 3, tries = 40;
  std::array<mesh, count> all;
  for (mesh& each : all) each = open_mesh(t, small_mesh(1));
  std::minstd_rand dice(1);
  const auto timeout = [&] { return dice() % 4 == 0 ? 1h : 1us * (dice() % 3 * 200); };
  const auto message_of = [](std::size_t number) { return pattern(1 + number % 4 * 4000, number); };
  using log = std::array<std::array<std::vector<std::vector<std::byte>>, count>, count>;
  log sent, received;  // by sender, then receiver

  const auto send = [&](std::size_t from) -> task<> {
    for (std::size_t number = 0; number < tries; ++number) {
      const std::size_t to = dice() % count;
      const auto bytes = message_of(number);
      const auto outcome =
          co_await all[from].send(id_of(all[from], all[to]), bytes).timeout(timeout());
      if (outcome.error() == errc::timed_out) continue;
      must(outcome);
      sent[from][to].push_back(bytes);
    }
    for (const mesh& to : all) must(co_await all[from].send(id_of(all[from], to), {}));
  };
  const auto receive = [&](std::size_t to) -> task<> {
    for (std::size_t finished = 0; finished != count;) {
      const auto next = co_await all[to].recv().timeout(timeout());
      if (next.error() == errc::timed_out) continue;
      const auto bytes = next.value().body.value().bytes();
      finished += bytes.empty() ? 1 : 0;
      for (std::size_t from = 0; from < count && !bytes.empty(); ++from) {
        if (id_of(all[to], all[from]) != next->from) continue;
        received[from][to].emplace_back(bytes.begin(), bytes.end());
      }
    }
  };
  co_await when_all(tasks(send(0), send(1), send(2), receive(0), receive(1), receive(2)));
  CHECK((sent == received));
}

TASK_CASE("remove_peer delivers the earlier sends, and voids the id", bed& t) {
  mesh own = open_mesh(t), other = open_mesh(t);
  const peer_id peer = id_of(own, other);
  started earlier(t.loop, own.send(peer, bytes_of("last words")));
  CHECK(failure_of(co_await own.remove_peer(peer).timeout(0s)) == errc::timed_out);
  CHECK(failure_of(co_await own.send(peer, {})) == errc::invalid_argument);
  must(co_await own.remove_peer(peer));
  must(co_await earlier.outcome());
  CHECK(own.connection_count() == 0);
  const peer_id back = co_await expect_words(other, "last words");
  co_await until(t.loop, [&] { return other.connection_count() == 0; });
  co_await expect_nothing(other);

  co_await tell(other, back, "anew");
  const peer_id renewed = co_await expect_words(own, "anew");
  CHECK(renewed != peer);
  CHECK(renewed == id_of(own, other));
  must(co_await own.remove_peer(id_of(own, own)));
}

TASK_CASE("close delivers what was sent, and ends all that waits", bed& t) {
  mesh own = open_mesh(t), other = open_mesh(t);
  const peer_id peer = id_of(own, other);
  co_await send_numbered(own, peer, 20);
  const auto large = pattern(100'000, 0);
  started sending(t.loop, own.send(peer, large));
  started receiving(t.loop, own.recv());
  must(co_await own.close());
  must(co_await sending.outcome());
  CHECK(failure_of(co_await receiving.outcome()) == errc::closed);
  CHECK(failure_of(co_await own.send(peer, {})) == errc::closed);
  CHECK(failure_of(own.add_peer(other.address())) == errc::closed);
  must(co_await own.close());
  co_await expect_numbered(other, 1, 20);
  co_await expect_numbered(other, 1, 1, large.size());
  co_await expect_nothing(other);
}

TASK_CASE("close gives up on a peer that does not read", bed& t) {
  mesh_options options = small_mesh();
  options.connection.close_timeout = 50ms;
  mesh own = open_mesh(t, options);
  const mesh absent = open_mesh(t);
  const channel deaf = co_await pose_as_mesh(t, own, absent.address(), 'a');
  const auto large = pattern(100'000, 0);
  started stalled(t.loop, own.send(id_of(own, absent), large));
  const error cause = failure_of(co_await own.close());
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, absent.address()));
  CHECK(failure_of(co_await stalled.outcome()) == errc::timed_out);
}

TASK_CASE("destroying a mesh, on any thread, cancels its waiters and loses nothing sent", bed& t) {
  mesh own = open_mesh(t), other = open_mesh(t);
  co_await send_numbered(own, id_of(own, other), 5);
  started waiting(t.loop, own.recv());
  op<envelope> unstarted = own.recv();
  std::thread([&] { own = {}; }).join();
  CHECK(failure_of(co_await waiting.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await std::move(unstarted)) == errc::cancelled);
  co_await expect_numbered(other, 1, 5);
  co_await expect_nothing(other);
}

REACTOR_CASE("a mesh, its context, its reactor and its waiters may go in any order") {
  std::array order{0, 1, 2, 3};
  for (int round = 0; round == 0 || std::ranges::next_permutation(order).found; ++round) {
    if (round % 2 != static_cast<int>(kind)) continue;  // The two reactors share the orders.
    auto loop = make(kind);
    auto t = std::make_unique<bed>(*loop);
    mesh own = open_mesh(*t), other = open_mesh(*t), third = open_mesh(*t);
    loop->run(send_numbered(own, id_of(own, other), 3));
    const envelope held =
        loop->run([&]() -> task<envelope> { co_return must(co_await other.recv()); }());

    const auto large = pattern(100'000, 0);
    const auto wait_for = [](auto pending) -> foreign { (void)co_await std::move(pending); };
    std::vector<foreign> waiters;
    waiters.push_back(wait_for(own.send(id_of(own, other), large)));
    waiters.push_back(wait_for(own.send(id_of(own, third), large)));
    waiters.push_back(wait_for(own.recv()));
    waiters.push_back(wait_for(own.remove_peer(id_of(own, other))));
    for (const int next : order) {
      if (next == 0) own = {};
      if (next == 1) t.reset();
      if (next == 2) loop.reset();
      if (next == 3) waiters.clear();
    }
    CHECK(holds_pattern(held.body->bytes(), 40, 0));
    CHECK(other.connection_count() == 0);
    CHECK(failure_of(other.add_peer(third.address())) == errc::cancelled);
  }
}

TEST_CASE("Asio tokens work, and io_context::run() returns once the meshes are closed") {
  namespace asio = boost::asio;
  asio::io_context io;
  asio_reactor loop(io);
  bed t(loop);
  mesh own = open_mesh(t), other = open_mesh(t);
  asio::cancellation_signal signal;
  int succeeded = 0;
  const auto count = [&](const result<>& outcome) { succeeded += outcome ? 1 : 0; };
  other.recv()(asio::bind_cancellation_slot(signal.slot(), [&](const result<envelope>& none) {
    CHECK(none.error() == errc::cancelled);
    own.send(id_of(own, other), bytes_of("token"))([&](const result<>& sent) {
      count(sent);
      own.close()(count);
    });
  }));
  other.recv()([&](const result<envelope>& next) {
    CHECK(text_of(next.value().body.value().bytes()) == "token");
    other.close()(count);
  });
  signal.emit(asio::cancellation_type::total);
  io.run();
  CHECK(succeeded == 3);
}

namespace {

// Sends its address, and waits to be killed.
const role mesh_to_kill("mesh_to_kill", [](const std::string& hub) {
  uring_reactor loop;
  bed t(loop);
  mesh own = open_mesh(t);
  loop.run([&]() -> task<> {
    co_await tell(own, must(own.add_peer(hub)), own.address());
    must(co_await own.recv());
  }());
});

}  // namespace

TEST_SUITE("two_processes") {
  TASK_CASE("a killed peer shows as an envelope with an error", bed & t) {
    mesh hub = open_mesh(t);
    child other(mesh_to_kill, hub.address());
    const envelope first = must(co_await hub.recv());
    CHECK(must(hub.add_peer(text_of(first.body.value().bytes()))) == first.from);
    other.signal(SIGKILL);
    const envelope loss = must(co_await hub.recv());
    CHECK(loss.from == first.from);
    CHECK(loss.body.error() == errc::peer_lost);
    CHECK(hub.connection_count() == 0);
    other.wait();
    CHECK(failure_of(co_await hub.send(first.from, {})) == errc::refused);
  }
}
