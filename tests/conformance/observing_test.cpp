// What a connection and a context tell about themselves.
#include "tests/support/bed.hpp"

using namespace test;

TASK_CASE("each end knows its addresses, and whether it is open", bed& t) {
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request asking = must(co_await listening.next_request());
  connection server = must(co_await asking.accept());
  connection client = must(co_await dialing.outcome());
  CHECK(asking.local_address() == listening.address());
  CHECK(server.local_address() == listening.address());
  CHECK(asking.peer_address() == server.peer_address());
  CHECK(server.peer_address().starts_with(client.local_address()));  // Shared memory adds a number.
  CHECK((client.is_open() && server.is_open()));
  started closing(t.loop, client.close());
  CHECK_FALSE(client.is_open());
  co_await until(t.loop, [&] { return !server.is_open(); });
  CHECK_FALSE(connection().is_open());
}

TASK_CASE("a context counts and reports what becomes of its connections", bed& t) {
  using kind = context_event::kind;
  std::vector<std::pair<kind, std::string>> heard;
  const std::string transport =
      setting("CORDMA_TEST_ADDRESS").substr(0, setting("CORDMA_TEST_ADDRESS").find(':'));
  t.context.on_event([&](const context_event& event) {
    CHECK(event.transport == transport);
    heard.emplace_back(event.what, event.cause.message());
  });
  const auto count = [&](kind what) {
    return std::ranges::count(heard, what, [](const auto& each) { return each.first; });
  };
  {
    ends both = co_await t.connect();
    co_await expect_healthy(both);
    CHECK(t.context.stats().open == 2);
    const std::size_t pinned = t.context.stats().pinned_bytes;
    std::optional<shared_memory> far = co_await t.share(both.server, 1 << 20, rights::read);
    CHECK((t.context.stats().pinned_bytes >= pinned + (1 << 20)) == (transport == "rdma"));
    far.reset();
  }
  co_await until(t.loop, [&] { return count(kind::closed) == 2; });
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  must(co_await listening.next_request()).reject(bytes_of("full"));
  CHECK(failure_of(co_await dialing.outcome()) == errc::rejected);
  co_await until(t.loop, [&] { return heard.size() == 6; });
  CHECK(count(kind::connected) == 2);
  CHECK(heard[4].first == kind::client_refused);
  CHECK(heard[4].second.find("full") != std::string::npos);
  CHECK(heard[5].first == kind::connection_failed);

  const context_stats totals = t.context.stats();
  CHECK(totals.connecting + totals.open + totals.closing == 0);
  CHECK(std::array{totals.connected, totals.closed, totals.clients_refused,
                   totals.connections_failed, totals.messages_sent,
                   totals.bytes_received} == std::array<std::uint64_t, 6>{2, 2, 1, 1, 2, 67});
  t.context.on_event(nullptr);
}
