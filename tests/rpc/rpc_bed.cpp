#include "tests/rpc/rpc_bed.hpp"

namespace test {

void rpc_bed::serve(rpc::server_options options, std::string address) {
  if (address.empty()) address = setting("CORDMA_TEST_ADDRESS");
  server = must(rpc::server::open(context, address, options));
  server.on("echo", [](rpc::request call) -> task<> { (void)co_await call.reply(call.bytes()); });
  server.on("stash", [seen = seen](rpc::request call) -> task<> {
    seen->requests.push_back(std::move(call));
    co_return;
  });
  server.on("hold", [seen = seen, &loop = loop](rpc::request call) -> task<> {
    seen->requests.push_back(std::move(call));
    const auto slept = co_await loop.sleep_for(1h);
    seen->stopped += slept.error() == errc::cancelled ? 1 : 0;
  });
  running.spawn(server.run());
}

task<rpc::request> rpc_bed::next_request() {
  co_await until(loop, [this] { return !seen->requests.empty(); });
  rpc::request first = std::move(seen->requests.front());
  seen->requests.pop_front();
  co_return first;
}

task<> expect_echo(rpc::client& client, std::size_t size, std::uint64_t seed) {
  const auto bytes = pattern(size, seed);
  const rpc::reply answer = must(co_await client.call("echo", bytes));
  REQUIRE_MESSAGE(holds_pattern(answer.bytes(), size, seed), "an echo of ", size, " bytes");
}

}  // namespace test
