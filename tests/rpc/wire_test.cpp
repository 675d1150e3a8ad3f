// Peers that are no client or server, or that break the protocol, and the protocol's own rules.
#include <cordma/lib/channel/frame.hpp>
#include <cordma/lib/rpc/limits.hpp>
#include <cordma/lib/rpc/record.hpp>

#include "tests/rpc/rpc_bed.hpp"

using namespace test;
using detail::rpc_hello;
using detail::rpc_kind;
using detail::rpc_record;

namespace {

std::vector<std::byte> frame_of(const std::vector<rpc_record>& records) {
  std::vector<std::byte> frame;
  for (const rpc_record& each : records) {
    frame.resize(frame.size() + each.size());
    each.write(&frame[frame.size() - each.size()]);
  }
  frame.insert(frame.end(), {std::byte{1}, {}, {}, {}});
  return frame;
}

rpc_record call_record(std::uint16_t id, std::uint64_t size) {
  return {rpc_kind::call, 5, id, {size}, {}, bytes_of("stash")};
}

task<> greet(connection& raw, bool is_client) {
  const auto hello = rpc_hello::write({29, 8192, 1 << 20}, is_client);
  if (!is_client) must(co_await raw.recv());
  must(co_await raw.send(hello));
  if (is_client) must(co_await raw.recv());
}

}  // namespace

TASK_CASE("a client that breaks the protocol loses its own connection", rpc_bed& t) {
  t.serve({.max_calls = 2});
  std::string reported;
  t.context.on_event([&](const context_event& event) {
    if (event.cause == errc::protocol_error &&
        event.cause.message().find("RPC") != std::string::npos)
      reported = event.cause.message();
  });
  std::vector<rpc_record> flood;
  while (flood.size() < 12) flood.push_back(call_record(flood.size(), 65536));
  auto cut_short = frame_of({call_record(0, 0)});
  cut_short.erase(cut_short.begin() + 10);
  const std::pair<std::vector<std::byte>, const char*> offences[] = {
      {frame_of({{rpc_kind{99}}}), "no known kind"},
      {cut_short, "does not fit its frame"},
      {frame_of({{rpc_kind::reply}}), "only a server sends"},
      {frame_of({call_record(0, 1), call_record(0, 1)}), "in use"},
      {frame_of({call_record(60000, 0)}), "out of range"},
      {frame_of({call_record(0, UINT64_MAX)}), "over max_message_size"},
      {frame_of({call_record(0, 1), {rpc_kind::more, 0, 0, {}, bytes_of("two")}}),
       "does not fit its request"},
      {frame_of({{rpc_kind::done, 3, 1}}), "not open"},
      {frame_of(flood), "its window"}};
  rpc::client honest = t.new_client();
  for (const auto& [frame, words] : offences) {
    connection raw = must(co_await t.context.connect(t.server.address()));
    co_await greet(raw, true);
    reported.clear();
    must(co_await raw.send(frame));
    co_await until(t.loop, [&] { return !reported.empty() && !raw.is_open(); });
    CHECK_MESSAGE(reported.find(words) != std::string::npos, reported);
    co_await expect_echo(honest, 10);
  }
  t.context.on_event(nullptr);
}

TASK_CASE("a server that breaks the protocol reaches no memory", rpc_bed& t) {
  const std::pair<rpc_record, const char*> offences[] = {
      {{rpc_kind::deliver, 0, 0, {99, 0, 2, 1}}, "outside its call's memory"},
      {{rpc_kind::deliver, 0, 0, {UINT64_MAX, 0, 2, 1}}, "outside its call's memory"},
      {{rpc_kind::fetch, 0, 0, {0, 0, 1, 1}}, "outside its call's memory"},
      {{rpc_kind::deliver, 200, 0, {0, 0, 1, 1}}, "not free"},
      {{rpc_kind::reply, 0, 1}, "no open call"},
      {{rpc_kind::reply, 0, 0, {0, 101}}, "more than `out` has"},
      {{rpc_kind::reply, 0, 0, {UINT64_MAX}}, "over max_message_size"},
      {{rpc_kind::reply, 0, 0, {1}, bytes_of("two")}, "does not fit its reply"},
      {{rpc_kind::failure, 77}, "malformed"},
      {{rpc_kind::proceed}, "out of turn"},
      {{rpc_kind::allowance, 0, 0, {1 << 30}}, "more window"}};
  listener listening = t.listen();
  const buffer memory = t.allocate(200);
  for (const auto& [record, words] : offences) {
    rpc::client client(t.context, listening.address());
    started call(t.loop, client.call("any", {}, {.out = memory.subslice(0, 100)}));
    connection raw = must(co_await listening.accept());
    co_await greet(raw, false);
    must(co_await raw.recv());
    const auto frame = frame_of({record});
    must(co_await raw.send(frame));
    const error cause = failure_of(co_await call.outcome());
    CHECK(cause == errc::protocol_error);
    CHECK_MESSAGE(mentions(cause, words), cause);
    CHECK(rpc::may_have_run(cause));
  }
  CHECK(is_zero(memory.bytes()));
}

TASK_CASE("a peer of another version, or none at all, is named", rpc_bed& t) {
  listener listening = t.listen();
  auto newer = rpc_hello::write({29, 8192, 1000}, false);
  newer[8] = std::byte{2};
  const std::pair<std::span<const std::byte>, const char*> answers[] = {
      {newer, "version 2 of the RPC protocol, and this side 1"},
      {bytes_of("hi"), "does not speak RPC"}};
  for (const auto& [answer, words] : answers) {
    rpc::client client(t.context, listening.address());
    started call(t.loop, client.call("any", {}));
    connection raw = must(co_await listening.accept());
    must(co_await raw.recv());
    must(co_await raw.send(answer));
    const error cause = failure_of(co_await call.outcome());
    CHECK_MESSAGE(mentions(cause, words), cause);
    CHECK_FALSE(rpc::may_have_run(cause));
  }
  t.serve();
  connection raw = must(co_await t.context.connect(t.server.address()));
  must(co_await raw.send(newer));
  CHECK(rpc_hello::read(must(co_await raw.recv()).bytes(), false).has_value());
}

TEST_CASE("the window never leaves the costliest call waiting for an announcement") {
  using detail::call_window;
  const std::size_t costliest = call_window::cost_of(detail::largest_eager_request);
  call_window client, server;
  for (std::size_t cost = 256; cost <= costliest; cost += 997) {
    REQUIRE((client.try_take(cost) && server.try_take(cost)));
    server.release(cost);
    if (server.must_announce()) {
      REQUIRE(client.accept(server.released()));
      server.record_announcement();
    }
    REQUIRE(call_window(client).try_take(costliest));
  }
  CHECK_FALSE(client.accept(server.released() + 1));
}

TEST_CASE("attempts to connect back off to a second, and start again after an answer") {
  detail::reconnect_backoff backoff;
  CHECK(backoff.next_delay(0) == 10ms);
  CHECK(backoff.next_delay(0) == 20ms);
  for (int each = 0; each < 100; ++each) backoff.next_delay(0);
  CHECK(backoff.next_delay(0) == 1s);
  CHECK(backoff.next_delay(499'999) == 500'001us);
  backoff.reset();
  CHECK(backoff.next_delay(0) == 10ms);
}
