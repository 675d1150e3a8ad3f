// Calls, their errors, and what ends one.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>

#include <cordma/asio.hpp>

#include "tests/rpc/rpc_bed.hpp"
#include "tests/support/counting.hpp"

using namespace test;

TASK_CASE("requests and replies of any size arrive whole", rpc_bed& t) {
  t.serve();
  for (const std::size_t frame : {512, 8192}) {
    rpc::client client = t.new_client({.connection = {.max_message_size = frame, .recv_depth = 4}});
    for (const std::size_t size :
         {0, 1, 128, 463, 464, 465, 8143, 8144, 8145, 65536, 65537, 300'000}) {
      co_await expect_echo(client, size, size);
    }
    must(co_await client.close());
    CHECK(failure_of(co_await client.call("echo", {})) == errc::closed);
  }
}

TASK_CASE("thousands of calls are in flight, and replies come in any order", rpc_bed& t) {
  constexpr std::size_t count = 3000;
  t.serve();
  rpc::client client = t.new_client();
  std::deque<std::string> texts;
  std::deque<started<rpc::reply>> calls;
  while (calls.size() < count) {
    calls.emplace_back(
        t.loop, client.call("stash", bytes_of(texts.emplace_back(std::to_string(calls.size())))));
  }
  co_await until(t.loop, [&] { return t.seen->requests.size() == count; });
  for (auto& all = t.seen->requests; !all.empty(); all.pop_back()) {
    must(co_await all.back().reply(all.back().bytes()));
  }
  for (std::size_t each = 0; each < count; ++each) {
    REQUIRE(text_of(must(co_await calls[each].outcome()).bytes()) == texts[each]);
  }
  CHECK(t.context.stats().connected == 2);  // one connection, with both ends here
}

TASK_CASE("a large call holds up no small one", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  co_await expect_echo(client, 1);
  const auto bytes = pattern(6 << 20, 1);
  started large(t.loop, client.call("echo", bytes));
  std::size_t overtaken = 0;
  for (; !large.done(); ++overtaken) co_await expect_echo(client, 100);
  CHECK(overtaken >= 5);
  CHECK(holds_pattern(must(co_await large.outcome()).bytes(), bytes.size(), 1));
}

TASK_CASE("each way to fail gives the caller its own error", rpc_bed& t) {
  t.serve({.max_message_size = 1000});
  t.server.on("fail", [](rpc::request call) -> task<> { co_return call.fail("no\n\x1b[2Jgood"); });
  t.server.on("drop", [](rpc::request) -> task<> { co_return; });
  t.server.on("throw at once", [](rpc::request) -> task<> { throw std::runtime_error("early"); });
  const auto inner = [](reactor& loop, rpc::request) -> task<> {
    must(co_await loop.schedule());
    throw std::runtime_error("late");
  };
  t.server.on("throw",
              [&](rpc::request call) -> task<> { co_await inner(t.loop, std::move(call)); });
  t.server.on("too much", [](rpc::request call) -> task<> {
    const auto bytes = pattern(1001, 1);
    CHECK(failure_of(co_await call.reply(bytes)) == errc::message_too_large);
  });
  rpc::client client = t.new_client();
  const std::pair<const char*, const char*> failures[] = {{"fail", "no??[2Jgood"},
                                                          {"drop", "dropped the request"},
                                                          {"throw at once", "early"},
                                                          {"throw", "late"},
                                                          {"too much", "1001 bytes"}};
  for (const auto& [method, words] : failures) {
    const error cause = failure_of(co_await client.call(method, {}));
    CHECK(cause == errc::call_failed);
    CHECK_MESSAGE(mentions(cause, words), cause);
    CHECK(rpc::may_have_run(cause));
  }
  const auto too_long = pattern(1001, 1);
  const std::string long_name(256, 'm');
  const error missing = failure_of(co_await client.call("missing", {}));
  const error large = failure_of(co_await client.call("echo", too_long));
  const error named = failure_of(co_await client.call(long_name, {}));
  const error late = failure_of(co_await client.call("echo", {}).deadline({}));
  const std::pair<error, errc> refusals[] = {{missing, errc::unsupported},
                                             {large, errc::message_too_large},
                                             {named, errc::invalid_argument},
                                             {late, errc::timed_out}};
  for (const auto& [cause, kind] : refusals) {
    CHECK(cause == kind);
    CHECK_FALSE(rpc::may_have_run(cause));
  }
  CHECK(mentions(missing, "\"missing\""));
  CHECK(rpc::may_have_run(errc::timed_out));
  co_await expect_echo(client, 1000);
  CHECK(t.context.stats().connected == 2);
}

TASK_CASE("a request is answered once, and an empty one is harmless", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  started call(t.loop, client.call("stash", bytes_of("question")));
  rpc::request asked = co_await t.next_request();
  CHECK(asked.peer_address().find("://") != std::string::npos);
  CHECK_FALSE(asked.deadline().has_value());
  must(co_await asked.reply(bytes_of("first")));
  CHECK(failure_of(co_await asked.reply(bytes_of("second"))) == errc::invalid_argument);
  asked.fail("third");
  CHECK(text_of(must(co_await call.outcome()).bytes()) == "first");
  CHECK(text_of(asked.bytes()) == "question");
  rpc::request empty;
  empty.fail("nothing");
  CHECK(failure_of(co_await empty.reply()) == errc::invalid_argument);
  CHECK(empty.bytes().size() + empty.in_size() + empty.out_size() == 0);
}

TASK_CASE("a deadline, a stop or its destruction ends one call, and stops its handler",
          rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  started bystander(t.loop, client.call("hold", {}));
  rpc::request kept = co_await t.next_request();
  for (std::size_t way = 0; way < 3; ++way) {
    const auto start = std::chrono::steady_clock::now();
    started call(t.loop, client.call("hold", {}).timeout(way == 0 ? 1500ms : 1h));
    rpc::request asked = co_await t.next_request();
    CHECK(asked.deadline().value() >= start + (way == 0 ? 1500ms : 1h));
    CHECK(asked.deadline().value() <= std::chrono::steady_clock::now() + (way == 0 ? 1500ms : 1h));
    if (way == 1) call.request_stop();
    if (way == 2) call.destroy();
    if (way != 2) {
      const error cause = failure_of(co_await call.outcome());
      CHECK(cause == (way == 0 ? errc::timed_out : errc::cancelled));
      CHECK(rpc::may_have_run(cause));
    }
    co_await until(t.loop, [&] { return t.seen->stopped == way + 1; });
    CHECK((co_await asked.reply()).has_error());
  }
  must(co_await kept.reply(bytes_of("unharmed")));
  CHECK(text_of(must(co_await bystander.outcome()).bytes()) == "unharmed");
}

TASK_CASE("a token that a handler has kept never fires for a later call", rpc_bed& t) {
  t.serve();
  std::stop_token kept;
  t.server.on("keep", [&](rpc::request call) -> task<> {
    kept = must(co_await current_stop_token());
    must(co_await call.reply());
  });
  rpc::client client = t.new_client();
  must(co_await client.call("keep", {}));
  started later(t.loop, client.call("hold", {}));
  co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
  later.request_stop();
  co_await until(t.loop, [&] { return t.seen->stopped == 1; });
  CHECK_FALSE(kept.stop_requested());
}

TASK_CASE("a reply that is given up halfway can be followed by another", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  started call(t.loop, client.call("stash", {}));
  rpc::request asked = co_await t.next_request();
  const auto bytes = pattern(8 << 20, 1);
  CHECK(failure_of(co_await asked.reply(bytes).timeout(0s)) == errc::timed_out);
  must(co_await asked.reply(bytes_of("short")));
  CHECK(text_of(must(co_await call.outcome()).bytes()) == "short");
}

TASK_CASE("a client connects when it must, and never repeats a call", rpc_bed& t) {
  t.serve();
  const std::string address = t.server.address();
  rpc::client client = t.new_client();
  must(co_await t.loop.schedule());
  CHECK(t.context.stats().connecting + t.context.stats().connected == 0);
  started interrupted(t.loop, client.call("hold", {}));
  co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
  t.server = {};
  const error cause = failure_of(co_await interrupted.outcome());
  CHECK(cause == errc::closed);
  CHECK(rpc::may_have_run(cause));
  co_await t.running.join();
  CHECK(t.seen->stopped == 1);

  // Each attempt waits longer than the one before, so a loop of calls does not spin.
  const auto start = std::chrono::steady_clock::now();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const error refusal = failure_of(co_await client.call("hold", {}));
    CHECK(detail::is_set(refusal));
    CHECK_FALSE(rpc::may_have_run(refusal));
  }
  CHECK(std::chrono::steady_clock::now() - start > 35ms);
  // An adapter may keep the port for a while.
  co_await until(t.loop, [&] { return t.context.listen(address).has_value(); });
  t.serve({}, address);
  co_await expect_echo(client, 10);
  CHECK(t.seen->requests.size() == 1);
}

TASK_CASE("close waits for the calls in flight, and destruction cancels them", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  started call(t.loop, client.call("stash", {}));
  started closing(t.loop, client.close());
  rpc::request asked = co_await t.next_request();
  CHECK_FALSE(closing.done());
  must(co_await asked.reply());
  must(co_await call.outcome());
  must(co_await closing.outcome());

  client = t.new_client();
  started doomed(t.loop, client.call("hold", {}));
  co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
  client = t.new_client();
  CHECK(failure_of(co_await doomed.outcome()) == errc::cancelled);
  co_await until(t.loop, [&] { return t.seen->stopped == 1 && t.context.stats().open == 0; });
}

TASK_CASE("a client outlives its context", rpc_bed& t) {
  t.serve();
  std::optional<context> own(t.loop);
  rpc::client client(*own, t.server.address());
  started call(t.loop, client.call("hold", {}));
  co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
  own.reset();
  CHECK(failure_of(co_await call.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await client.call("echo", {})) == errc::cancelled);
  co_await until(t.loop, [&] { return t.seen->stopped == 1; });
}

TASK_CASE("bad options and addresses get a clear error", rpc_bed& t) {
  const std::string address = setting("CORDMA_TEST_ADDRESS");
  for (const rpc::server_options& options : {rpc::server_options{.connection = {.recv_depth = 3}},
                                             {.connection = {.max_message_size = 511}},
                                             {.max_message_size = 0},
                                             {.max_calls = 0},
                                             {.max_clients = 0}}) {
    CHECK(rpc::server::open(t.context, address, options).error() == errc::invalid_argument);
  }
  rpc::client shallow(t.context, address, {.connection = {.recv_depth = 0}});
  CHECK(failure_of(co_await shallow.call("echo", {})) == errc::invalid_argument);
  rpc::client lost(t.context, "no port");
  CHECK(failure_of(co_await lost.call("echo", {})) == errc::invalid_argument);
  t.serve();
  rpc::client client = t.new_client();
  co_await expect_echo(client, 1);
  CHECK_THROWS_AS(t.server.on("late", [](rpc::request) -> task<> { co_return; }), failure);
  CHECK_THROWS_AS(co_await t.server.run(), failure);
}

TASK_CASE("a small call allocates nothing in steady state", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  const auto bytes = pattern(128, 1);
  must(co_await client.call("echo", bytes));
  must(co_await t.loop.sleep_for(20ms));  // Asio allocates the first time that the reactor sleeps.
  std::size_t before = 0;
  for (int round = 0; round < 400; ++round) {
    if (round == 200) before = allocations();
    must(co_await client.call("echo", bytes));
    must(co_await client.call("echo", bytes).timeout(1h));
  }
  CHECK(allocations() == before);
}

TEST_CASE("Asio's coroutines make calls, and a race cancels one") {
  boost::asio::io_context io;
  asio_reactor loop(io);
  rpc_bed t(loop);
  t.serve();
  rpc::client client = t.new_client();
  const auto body = [&]() -> boost::asio::awaitable<void> {
    using namespace boost::asio::experimental::awaitable_operators;
    using boost::asio::use_awaitable;
    const auto first = co_await (client.call("hold", {})(use_awaitable) ||
                                 client.call("echo", bytes_of("quick"))(use_awaitable));
    CHECK(text_of(std::get<1>(first).value().bytes()) == "quick");
    // Only a terminal cancellation may give up a call that has had an effect.
    boost::asio::cancellation_signal signal;
    std::optional<result<rpc::reply>> outcome;
    client.call("echo", {})(boost::asio::bind_cancellation_slot(
        signal.slot(), [&](result<rpc::reply> got) { outcome = std::move(got); }));
    signal.emit(boost::asio::cancellation_type::total);
    must(co_await client.call("echo", {})(use_awaitable));
    must(co_await t.server.drain()(use_awaitable));
    CHECK(outcome.value().has_value());
    must(co_await client.close()(use_awaitable));
  };
  boost::asio::co_spawn(io, body, [](std::exception_ptr thrown) { CHECK_FALSE(thrown); });
  io.run();
  CHECK(t.seen->stopped == 1);
}
