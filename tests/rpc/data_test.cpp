// The `in` and `out` of a call.
#include "tests/rpc/rpc_bed.hpp"
#include "tests/support/stoppable_reactor.hpp"

using namespace test;

TASK_CASE("a handler reads `in` and writes `out`, in any parts, with no message's copy",
          rpc_bed& t) {
  constexpr std::size_t size = 1'200'000, half = size / 2;
  t.serve();
  rpc::client client = t.new_client();
  const buffer in = t.allocate_pattern(size, 1), out = t.allocate(size + 100),
               own = t.allocate(size);
  started call(t.loop, client.call("stash", {}, {.in = in, .out = out}));
  rpc::request asked = co_await t.next_request();
  CHECK(asked.in_size() == size);
  CHECK(asked.out_size() == size + 100);
  must(co_await asked.read(own));
  CHECK(holds_pattern(own.bytes(), size, 1));
  // The reply follows the writes that are under way.
  const auto [second, first, replied] =
      co_await when_all(asked.write(own.subslice(half, half), half),
                        asked.write(own.subslice(0, half)), asked.reply());
  CHECK((first && second && replied));
  CHECK(must(co_await call.outcome()).written() == size);
  CHECK(holds_pattern(out.bytes().first(size), size, 1));
  CHECK(is_zero(out.bytes().subspan(size)));
  const context_stats totals = t.context.stats();
  CHECK(totals.bytes_read == size);
  CHECK(totals.bytes_written == size);
  CHECK(totals.bytes_sent < 2000);
}

TASK_CASE("more transfers at once than a connection has numbers for all finish", rpc_bed& t) {
  constexpr std::size_t count = 300, size = 1000;
  t.serve();
  rpc::client client = t.new_client();
  const buffer out = t.allocate(count * size), own = t.allocate_pattern(count * size, 2);
  started call(t.loop, client.call("stash", {}, {.out = out}));
  rpc::request asked = co_await t.next_request();
  std::deque<started<void>> writes;
  for (std::size_t at = 0; at < out.size(); at += size) {
    writes.emplace_back(t.loop, asked.write(own.subslice(at, size), at));
  }
  must(co_await asked.reply());
  for (started<void>& each : writes) must(co_await each.outcome());
  must(co_await call.outcome());
  CHECK(holds_pattern(out.bytes(), out.size(), 2));
}

TASK_CASE("a bad slice or range fails that operation alone", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  const auto constant = pattern(100, 3);
  const buffer source = must(t.context.register_read_only(constant)), own = t.allocate(100);
  CHECK(failure_of(co_await client.call("stash", {}, {.out = source})) == errc::invalid_argument);
  started call(t.loop, client.call("stash", {}, {.in = source}));
  rpc::request asked = co_await t.next_request();
  CHECK(failure_of(co_await asked.read(own, 1)) == errc::invalid_argument);
  CHECK(failure_of(co_await asked.read(own, UINT64_MAX)) == errc::invalid_argument);
  CHECK(failure_of(co_await asked.read(source)) == errc::invalid_argument);
  CHECK(failure_of(co_await asked.read(slice())) == errc::invalid_argument);
  CHECK(mentions(failure_of(co_await asked.write(own)), "`out` has 0 bytes"));
  must(co_await asked.write(own.subslice(0, 0)));
  must(co_await asked.read(own));
  CHECK(holds_pattern(own.bytes(), 100, 3));
  must(co_await asked.reply());
  CHECK(must(co_await call.outcome()).written() == 0);
}

TASK_CASE("a late write reaches nothing, and harms no other call", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  const buffer out = t.allocate(100'000), own = t.allocate_pattern(100'000, 1);
  started bystander(t.loop, client.call("stash", {}));
  rpc::request kept = co_await t.next_request();
  started call(t.loop, client.call("stash", {}, {.out = out}));
  rpc::request asked = co_await t.next_request();
  call.request_stop();  // The server has yet to hear of it.
  CHECK(failure_of(co_await asked.write(own)) == errc::cancelled);
  CHECK(failure_of(co_await call.outcome()) == errc::cancelled);
  must(co_await kept.reply());
  must(co_await bystander.outcome());
  CHECK(is_zero(out.bytes()));
}

TASK_CASE("destroying the buffer of a call cancels it", rpc_bed& t) {
  t.serve();
  rpc::client client = t.new_client();
  for (const bool is_sent : {false, true}) {
    buffer out = t.allocate(1000);
    started call(t.loop, client.call("hold", {}, {.out = out}));
    if (is_sent) co_await until(t.loop, [&] { return !t.seen->requests.empty(); });
    out = {};
    const error cause = failure_of(co_await call.outcome());
    CHECK(mentions(cause, "its buffer was destroyed"));
    CHECK(rpc::may_have_run(cause) == is_sent);
  }
  co_await expect_echo(client, 1);

  client = t.new_client();
  buffer out = t.allocate(1000);
  started last(t.loop, client.call("hold", {}, {.out = out}));
  started closing(t.loop, client.close());
  out = {};
  must(co_await closing.outcome());
}

TASK_CASE("a handler gets its memory back from a client that stands still", rpc_bed& t) {
  t.serve({.connection = {.cancel_grace = 50ms}});
  for (const bool writes : {false, true}) {
    stoppable_reactor stoppable(t.loop);
    {
      context far(stoppable.loop());
      rpc::client client(far, t.server.address());
      const buffer theirs = t.allocate_pattern(300'000, 1);
      buffer own = t.allocate(300'000);
      started call(stoppable.loop(), client.call("stash", {}, {theirs, theirs}));
      rpc::request asked = co_await t.next_request();
      must(co_await t.loop.sleep_for(50ms));  // The client's reactor falls idle.
      stoppable.stop_for(1s);
      op<void> transfer = writes ? asked.write(own) : asked.read(own);
      CHECK(failure_of(co_await std::move(transfer).timeout(20ms)) == errc::timed_out);
      fill(own.bytes(), 2);
      asked.fail("too slow");
      co_await until(t.loop, [&] { return call.done(); });
      // An adapter cannot be told to ignore the client, so there the connection had to go.
      CHECK((failure_of(co_await call.outcome()) == errc::call_failed) == t.moves_bytes_itself());
      must(co_await t.loop.schedule());  // That has resumed on the client's reactor.
      CHECK(holds_pattern(own.bytes(), own.size(), 2));
      CHECK_FALSE(holds_pattern(theirs.bytes(), theirs.size(), 2));
      if (t.moves_bytes_itself()) CHECK(far.stats().open == 1);
    }
    co_await stoppable.finish_closing();
  }
}
