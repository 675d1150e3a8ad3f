#include "tests/support/channels.hpp"

using namespace test;

TASK_CASE("a gathered send is one message", bed& t) {
  auto both = co_await connect_channels(t);
  const buffer memory = t.allocate_pattern(400'000, 1);
  const std::vector<std::vector<std::size_t>> layouts{{},
                                                      {0},
                                                      {16, 0, 100},
                                                      {8187, 1, 1, 8188},
                                                      {16, 300'000, 3},
                                                      std::vector<std::size_t>(5000, 7)};
  for (const auto& sizes : layouts) {
    std::vector<slice> parts;
    std::size_t total = 0;
    for (const std::size_t size : sizes)
      parts.push_back(memory.subslice(std::exchange(total, total + size), size));
    auto [sent, got] = co_await when_all(both.client.send(parts), both.server.recv());
    must(sent);
    CHECK(holds_pattern(got.value().bytes(), total, 1));
  }
  const std::array bad{slice(memory), slice()};
  CHECK(failure_of(co_await both.client.send(bad)) == errc::invalid_argument);
  CHECK(both.server.local_address() == both.client.peer_address());
  CHECK(both.client.is_open());
  must(co_await both.client.close());
  CHECK_FALSE(both.client.is_open());
}

TASK_CASE("destroying any buffer of a gathered send cancels it", bed& t) {
  auto both = co_await connect_channels(t);
  const buffer head = t.allocate(16);
  buffer body = t.allocate(2 << 20);
  const std::array parts{slice(head), slice(body)};
  started sending(t.loop, both.client.send(parts));
  body = {};
  CHECK(failure_of(co_await sending.outcome()) == errc::cancelled);
  co_await expect_healthy(both);
}
