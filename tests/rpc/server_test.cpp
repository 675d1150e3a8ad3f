// The server's bounds, its threads, and its end.
#include <array>
#include <mutex>
#include <set>
#include <thread>

#include "tests/rpc/rpc_bed.hpp"
#include "tests/support/stoppable_reactor.hpp"

using namespace test;

TASK_CASE("calls beyond max_calls wait, and a greedy client leaves room for another", rpc_bed& t) {
  t.serve({.max_calls = 10});
  rpc::client greedy = t.new_client(), modest = t.new_client();
  const auto bytes = pattern(2000, 1);
  std::deque<started<rpc::reply>> calls;
  while (calls.size() < 1000) calls.emplace_back(t.loop, greedy.call("stash", bytes));
  co_await until(t.loop, [&] { return t.seen->requests.size() == 8; });
  for (int each = 0; each < 20; ++each) co_await expect_echo(modest, 10);
  CHECK(t.seen->requests.size() == 8);
  CHECK(t.context.stats().bytes_sent < 600'000);  // The rest waits at the client.

  calls.back().request_stop();
  CHECK_FALSE(rpc::may_have_run(failure_of(co_await calls.back().outcome())));
  calls.pop_back();
  for (std::size_t answered = 0; answered < calls.size();) {
    co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
    REQUIRE(t.seen->requests.size() <= 8);
    for (rpc::request& each : std::exchange(t.seen->requests, {}))
      must(co_await each.reply()), ++answered;
  }
  for (started<rpc::reply>& each : calls) must(co_await each.outcome());
}

TASK_CASE("with one place, clients take turns", rpc_bed& t) {
  t.serve({.max_calls = 1});
  rpc::client greedy = t.new_client(), modest = t.new_client();
  co_await expect_echo(modest, 1);
  std::deque<started<rpc::reply>> calls;
  while (calls.size() < 50) calls.emplace_back(t.loop, greedy.call("stash", {}));
  co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
  const std::uint64_t before = t.context.stats().bytes_received;
  const auto bytes = pattern(5000, 1);
  started other(t.loop, modest.call("stash", bytes));
  co_await until(t.loop, [&] { return t.context.stats().bytes_received >= before + 5000; });
  std::size_t ahead = 0;
  for (;; ++ahead) {
    rpc::request next = co_await t.next_request();
    must(co_await next.reply());
    if (!next.bytes().empty()) break;
  }
  CHECK(ahead <= 2);
}

TASK_CASE("a client's large requests take no more memory than one of the largest", rpc_bed& t) {
  t.serve({.max_message_size = 250'000});
  rpc::client client = t.new_client();
  const auto bytes = pattern(100'000, 1);
  std::deque<started<rpc::reply>> calls;
  while (calls.size() < 6) calls.emplace_back(t.loop, client.call("stash", bytes));
  co_await until(t.loop, [&] { return t.seen->requests.size() == 2; });
  for (int each = 0; each < 10; ++each) co_await expect_echo(client, 10);
  CHECK(t.context.stats().bytes_sent < 250'000);
  calls[2].request_stop();
  CHECK_FALSE(rpc::may_have_run(failure_of(co_await calls[2].outcome())));
  for (int left = 5; left != 0; --left) must(co_await (co_await t.next_request()).reply());
  must(co_await calls.back().outcome());
}

TASK_CASE("drain answers all that was accepted, and refuses the rest as not run", rpc_bed& t) {
  t.serve({.max_calls = 3});
  rpc::client client = t.new_client(), idle = t.new_client();
  co_await expect_echo(idle, 1);
  std::deque<started<rpc::reply>> calls;
  while (calls.size() < 6) calls.emplace_back(t.loop, client.call("stash", {}));
  started marker(t.loop, client.call("missing", {}));
  CHECK(failure_of(co_await marker.outcome()) == errc::unsupported);  // So all six are there.
  started draining(t.loop, t.server.drain());
  co_await until(t.loop, [&] { return t.context.stats().closed == 2; });  // the idle one's ends
  for (rpc::client* each : {&client, &idle}) {
    const error refusal = failure_of(co_await each->call("echo", {}));
    CHECK(detail::is_set(refusal));
    CHECK_FALSE(rpc::may_have_run(refusal));
  }
  const auto bytes = pattern(400'000, 1);
  for (std::size_t left = calls.size(); left != 0; --left) {
    CHECK_FALSE(draining.done());
    must(co_await (co_await t.next_request()).reply(bytes));
  }
  must(co_await draining.outcome());
  co_await t.running.join();
  for (started<rpc::reply>& each : calls) {
    CHECK(holds_pattern(must(co_await each.outcome()).bytes(), bytes.size(), 1));
  }
  must(co_await t.server.drain());
}

TASK_CASE("under a drain, exactly the calls that ran succeed", rpc_bed& t) {
  t.serve();
  std::size_t ran = 0, succeeded = 0;
  t.server.on("count", [&](rpc::request call) -> task<> {
    ++ran;
    must(co_await t.loop.schedule());
    must(co_await call.reply());
  });
  rpc::client client = t.new_client();
  const auto keep_calling = [&]() -> task<> {
    for (;; ++succeeded) {
      const auto answer = co_await client.call("count", {});
      if (!answer) {
        CHECK_FALSE(rpc::may_have_run(answer.error()));
        co_return;
      }
    }
  };
  task_group callers(t.loop);
  for (int each = 0; each < 30; ++each) callers.spawn(keep_calling());
  co_await until(t.loop, [&] { return ran > 100; });
  must(co_await t.server.drain());
  co_await callers.join();
  CHECK(ran == succeeded);
}

TASK_CASE("a client that stands still holds up a drain for only close_timeout", rpc_bed& t) {
  t.serve({.connection = {.close_timeout = 100ms}});
  stoppable_reactor stoppable(t.loop);
  {
    context far(stoppable.loop());
    rpc::client client(far, t.server.address());
    started call(stoppable.loop(), client.call("stash", {}));
    rpc::request asked = co_await t.next_request();
    stoppable.stop_for(2s);
    const auto bytes = pattern(4 << 20, 1);
    started replying(t.loop, asked.reply(bytes));
    must(co_await t.server.drain());
    CHECK(failure_of(co_await replying.outcome()) == errc::timed_out);
    co_await until(t.loop, [&] { return call.done(); });
    CHECK(rpc::may_have_run(failure_of(co_await call.outcome())));
    must(co_await t.loop.schedule());  // That has resumed on the client's reactor.
  }
  co_await stoppable.finish_closing();
}

TASK_CASE("max_clients turns one away, and idle_timeout frees a seat", rpc_bed& t) {
  t.serve({.max_clients = 1, .idle_timeout = 400ms});
  rpc::client first = t.new_client(), second = t.new_client();
  started busy(t.loop, first.call("stash", {}));
  rpc::request asked = co_await t.next_request();
  const error refusal = failure_of(co_await second.call("echo", {}));
  CHECK(refusal == errc::rejected);
  CHECK(mentions(refusal, "too many clients"));
  must(co_await t.loop.sleep_for(1100ms));
  must(co_await asked.reply());  // A connection with a call is not idle.
  must(co_await busy.outcome());
  co_await until(t.loop, [&] { return t.context.stats().closed == 2; });
  co_await expect_echo(second, 1);
}

REACTOR_CASE("one port serves a reactor on each core") {
  std::array<reactor_thread, 3> cores{reactor_thread(make(kind)), reactor_thread(make(kind)),
                                      reactor_thread(make(kind))};
  rpc::server server = must(rpc::server::open(cores[0].context(), setting("CORDMA_TEST_ADDRESS")));
  server.add_context(cores[1].context());
  server.add_context(cores[2].context());
  std::mutex mutex;
  std::set<std::pair<std::size_t, std::thread::id>> places;
  server.on("where", [&](rpc::request call) -> task<> {
    const std::size_t index = call.context_index();
    {
      const std::lock_guard lock(mutex);
      places.emplace(index, std::this_thread::get_id());
    }
    must(co_await call.reply());
    must(co_await cores[(index + 1) % 2].reactor().schedule());  // It may end on another thread.
  });
  cores[0].reactor().spawn(server.run());
  reactor_thread network(make(kind));
  const auto call_once = [&] {
    rpc::client client(network.context(), server.address());
    must(network.block_on(client.call("where", {})));
    must(network.block_on(client.close()));
  };
  for (int each = 0; each < 6; ++each) call_once();
  cores[2].request_stop();
  cores[2].join();
  for (int each = 0; each < 4; ++each) call_once();  // The others serve on.
  must(network.block_on(server.drain()));
  CHECK(places.size() == 3);
}

REACTOR_CASE("a reactor may be destroyed with calls under way, and a request may outlive all") {
  rpc::request survivor;
  auto loop = make(kind);
  std::optional<rpc_bed> t(*loop);
  std::optional<rpc::client> client;
  std::optional<started<rpc::reply>> call;
  const auto begin = [&]() -> task<> {
    t->serve();
    client.emplace(t->new_client());
    call.emplace(*loop, client->call("hold", bytes_of("kept")));
    survivor = co_await t->next_request();
  };
  loop->run(begin());
  t.reset();
  loop.reset();
  CHECK(text_of(survivor.bytes()) == "kept");
  survivor.fail("nobody hears it");
}

TASK_CASE("a client that stands still loses its calls, and what their handlers hold", rpc_bed& t) {
  t.serve({.connection = {.cancel_grace = 50ms}, .max_calls = 1, .stall_timeout = 100ms});
  stoppable_reactor stoppable(t.loop);
  {
    context far(stoppable.loop());
    rpc::client stalled(far, t.server.address());
    started call(stoppable.loop(), stalled.call("stash", {}));
    rpc::request asked = co_await t.next_request();
    stoppable.stop_for(2s);
    const auto bytes = pattern(4 << 20, 1);
    CHECK(mentions(failure_of(co_await asked.reply(bytes)), "stall_timeout"));
    rpc::client other = t.new_client();
    co_await expect_echo(other, 1);
    co_await until(t.loop, [&] { return call.done(); });
    CHECK(failure_of(co_await call.outcome()) == errc::timed_out);
    must(co_await t.loop.schedule());  // That has resumed on the client's reactor.
  }
  co_await stoppable.finish_closing();
}

TASK_CASE("a long transfer tells the server that it is moving", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  const buffer memory = t.allocate(5 << 20);
  started call(t.loop, client.call("stash", {}, {.out = memory}));
  rpc::request asked = co_await t.next_request();
  const std::uint64_t before = t.context.stats().messages_received;
  must(co_await asked.write(memory));
  CHECK(t.context.stats().messages_received - before >= 4);  // Without that there are two.
}

TASK_CASE("thousands of large calls that wait hold up no small one", rpc_bed& t) {
  t.serve({.max_message_size = 100'000});
  rpc::client client = t.new_client();
  const auto bytes = pattern(100'000, 1);
  std::deque<started<rpc::reply>> calls;
  while (calls.size() < 3000) calls.emplace_back(t.loop, client.call("stash", bytes));
  co_await expect_echo(client, 60'000);
}
