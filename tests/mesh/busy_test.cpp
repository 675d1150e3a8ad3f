// A first send outlasts a busy peer, and a busy reactor of its own.
#include <array>
#include <optional>

#include <cordma/lib/base/time.hpp>
#include <cordma/lib/transport/transport.hpp>

#include "tests/mesh/meshes.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

mesh_options with_connect_timeout(std::chrono::milliseconds limit) {
  mesh_options options = small_mesh();
  options.connection.connect_timeout = limit;
  return options;
}

// A mesh whose reactor runs only when the test says so.
struct stepped_mesh {
  explicit stepped_mesh(const mesh_options& options) : own(open_mesh(t, options)) {}

  uring_reactor loop;
  bed t{loop};
  mesh own;
};

// The clock jumps in these tests, which must not look like a dead link.
mesh_options for_clock_jumps() {
  mesh_options options = with_connect_timeout(30s);
  options.connection.keepalive = 0s;
  return options;
}

// Only this one runs, while hours go by.
void run_alone(stepped_mesh& running) {
  for (int jump = 0; jump < 8; ++jump) {
    detail::clock::advance(1h);
    for (int turn = 0; turn < 4; ++turn) running.loop.poll();
  }
}

// Each of the two has a first message for the other, or only the first has.
struct first_words {
  first_words(stepped_mesh& first, stepped_mesh& second, bool both_send)
      : left(first),
        right(second),
        sending(left.loop, left.own.send(id_of(left.own, right.own), bytes_of("ping"))),
        receiving(right.loop, right.own.recv()) {
    if (!both_send) return;
    answering.emplace(right.loop, right.own.send(id_of(right.own, left.own), bytes_of("pong")));
  }

  bool is_sent() const { return sending.done() && (!answering || answering->done()); }
  // Gives whether either had anything to do.
  bool take_turns() { return left.loop.poll() + right.loop.poll() != 0; }

  void expect_delivery() {
    while (!is_sent()) take_turns();
    must(left.loop.run(sending.outcome()));
    if (answering) must(right.loop.run(answering->outcome()));
    while (!receiving.done()) take_turns();
    CHECK(text_of(must(right.loop.run(receiving.outcome())).body.value().bytes()) == "ping");
  }

  stepped_mesh &left, &right;
  started<void> sending;
  started<envelope> receiving;
  std::optional<started<void>> answering;
};

// Ends both in order, which takes the turns of both.
void close_both(stepped_mesh& left, stepped_mesh& right) {
  const started first(left.loop, left.own.close()), second(right.loop, right.own.close());
  while (!first.done() || !second.done()) left.loop.poll(), right.loop.poll();
}

// Stops one side at each step of the handshake in turn.
void stall_at_each_step(bool caller_stalls, bool both_send) {
  bool was_sent = false;
  for (int steps = 0; !was_sent; ++steps) {
    CAPTURE(steps);
    stepped_mesh left(for_clock_jumps()), right(for_clock_jumps());
    first_words words(left, right, both_send);
    for (int left_to_take = steps; left_to_take != 0 && !words.is_sent();) {
      if (words.take_turns()) --left_to_take;
    }
    was_sent = words.is_sent();
    run_alone(caller_stalls ? right : left);
    words.expect_delivery();
    close_both(left, right);
  }
}

const std::string later = "cordmesh" + std::string{1, 0, 3, 0} + std::string(8, 'a');

}  // namespace

TEST_CASE("a first send waits for a peer whose reactor does not run") {
  stepped_mesh left(for_clock_jumps()), right(for_clock_jumps());
  first_words words(left, right, false);
  run_alone(left);
  CHECK(!words.is_sent());
  words.expect_delivery();
  close_both(left, right);
}

TEST_SUITE("exhaustive") {
  TEST_CASE("a first send survives a stall of the peer at any step") {
    stall_at_each_step(false, false);
  }
  TEST_CASE("a first send survives a stall of its own reactor at any step") {
    stall_at_each_step(true, false);
  }
  TEST_CASE("first sends that cross survive a stall at any step") {
    stall_at_each_step(false, true);
  }
}

TEST_CASE("a first send waits for room in the peer's backlog") {
  const rlim_t usual = set_soft_limit(RLIMIT_NOFILE, 4096);  // The peer takes its backlog at once.
  uring_reactor busy_loop, loop;
  bed busy(busy_loop), t(loop);
  mesh hub = open_mesh_at(busy, "shm://127.0.0.1:0", {}),
       own = open_mesh_at(t, "shm://127.0.0.1:0", {});
  // A call that was given up stays in the kernel's backlog, and costs no descriptor here.
  const auto fill_backlog = [&]() -> task<> {
    const connection_options tiny{.max_message_size = 64, .send_depth = 1, .recv_depth = 1};
    for (std::size_t calls = 0; calls <= 2 * detail::backlog; ++calls) {
      const auto call = co_await t.context.connect(hub.address(), tiny).timeout(0s);
      if (call.error() == errc::resource_limit) co_return;
    }
    FAIL("the backlog did not fill");
  };
  loop.run(fill_backlog());
  started sending(loop, own.send(id_of(own, hub), bytes_of("at last")));
  started receiving(busy_loop, hub.recv());
  for (int turn = 0; turn < 8; ++turn) loop.poll();
  CHECK(!sending.done());
  while (!sending.done()) loop.poll(), busy_loop.poll();
  must(loop.run(sending.outcome()));
  while (!receiving.done()) loop.poll(), busy_loop.poll();
  CHECK(text_of(must(busy_loop.run(receiving.outcome())).body.value().bytes()) == "at last");
  set_soft_limit(RLIMIT_NOFILE, usual);
}

TASK_CASE("a call that is put off, or has no room, comes again until it gets through", bed& t) {
  mesh own = open_mesh(t, with_connect_timeout(1s));
  listener listening = t.listen();
  const std::string address = listening.address();
  started sending(t.loop, own.send(must(own.add_peer(address)), {}));
  const auto reason = detail::rejection_reason(errc::resource_limit);
  must(co_await listening.next_request()).reject(reason);
  for (int calls = 0; calls < 9; ++calls) {  // Their pauses add up to more than connect_timeout.
    connection call = must(co_await listening.accept());
    must(co_await call.recv());
    must(co_await call.send(bytes_of(later)));
  }
  connection call = must(co_await listening.accept());
  must(co_await call.recv());
  const std::string welcome = "cordmesh" + std::string{1, 0, 2, 0} + std::string(8, 'a');
  must(co_await call.send(bytes_of(welcome)));
  channel opened = must(co_await channel::open(std::move(call)));
  CHECK(must(co_await opened.recv()).size() == 0);
  must(co_await sending.outcome());
}

TASK_CASE("a listener that accepts, and then is silent or hangs up, is no mesh", bed& t) {
  for (const bool hangs_up : {false, true}) {
    mesh own = open_mesh(t, with_connect_timeout(hangs_up ? 30s : 20ms));
    listener listening = t.listen();
    started sending(t.loop, own.send(must(own.add_peer(listening.address())), {}));
    std::array<connection, 4> calls;
    for (connection& each : calls) {
      each = must(co_await listening.accept());
      if (hangs_up) must(co_await each.recv()), each = {};
    }
    const error cause = failure_of(co_await sending.outcome());
    CHECK(cause == (hangs_up ? errc::protocol_error : errc::timed_out));
    CHECK(mentions(cause, "no mesh"));
  }
}

TEST_CASE("silence from what may be another host ends a first send in the end") {
  stepped_mesh caller(for_clock_jumps());
  const listener silent = must(caller.t.context.listen("shm://127.0.0.1:0"));
  // A host name is not known to be this host's.
  const std::string name = "localhost" + silent.address().substr(silent.address().rfind(':'));
  started sending(caller.loop, caller.own.send(must(caller.own.add_peer(name)), {}));
  while (!sending.done()) {
    caller.loop.poll();
    detail::clock::advance(100ms);
  }
  const error cause = failure_of(caller.loop.run(sending.outcome()));
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, "15 times its connect_timeout"));
}

TASK_CASE("a first send gets through between meshes that are full of busy channels", bed& t) {
  mesh left = open_mesh(t, small_mesh(1)), right = open_mesh(t, small_mesh(1));
  mesh first_reader = open_mesh(t), second_reader = open_mesh(t);
  const auto flood = [](mesh& from, peer_id to) -> task<> {
    const auto bytes = pattern(3000, 0);
    for (result<> sent; sent;) sent = co_await from.send(to, bytes);
  };
  const auto drain = [](mesh& at) -> task<> {
    for (bool goes_on = true; goes_on;) goes_on = (co_await at.recv()).has_value();
  };
  const auto greet = [&]() -> task<> {
    co_await until(t.loop, [&] { return left.connection_count() + right.connection_count() == 2; });
    co_await when_all(tasks(send_numbered(left, id_of(left, right), 2, 20'000),
                            send_numbered(right, id_of(right, left), 2, 20'000),
                            expect_numbered(left, 1, 2, 20'000),
                            expect_numbered(right, 1, 2, 20'000)));
  };
  CHECK(co_await when_any(tasks(greet(), flood(left, id_of(left, first_reader)),
                                flood(right, id_of(right, second_reader)), drain(first_reader),
                                drain(second_reader))) == 0);
}
