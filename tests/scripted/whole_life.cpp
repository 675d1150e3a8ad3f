#include "tests/scripted/whole_life.hpp"

#include <stop_token>

namespace test {
namespace {

constexpr std::size_t life_size = 1000;

// The server accepts into another context than its listener's, so that its id must move.
task<> shake_hands(bed& near, bed& far, ends& both, std::vector<error>& errors) {
  listener listening = must(near.context.listen(setting("CORDMA_TEST_ADDRESS")));
  std::stop_source no_client;
  const auto serve = [&]() -> task<> {
    auto request = co_await listening.next_request().stop_on(no_client.get_token());
    if (!request) co_return errors.push_back(request.error());
    auto accepted = co_await request->accept(far.context);
    if (!accepted) co_return errors.push_back(accepted.error());
    both.server = std::move(*accepted);
  };
  const auto call = [&]() -> task<> {
    auto dialed = co_await near.dial(listening);
    no_client.request_stop();
    if (!dialed) co_return errors.push_back(dialed.error());
    both.client = std::move(*dialed);
  };
  co_await when_all(tasks(serve(), call()));
}

task<> transfer_and_close(bed& near, bed& far, ends& both) {
  auto own = pattern(life_size, 0);
  const buffer source = must(near.context.register_memory(own));
  shared_memory target =
      co_await far.share(both.server, life_size, rights::read | rights::write | rights::atomic);
  const exposure unrevoked = must(co_await both.server.expose(target.memory, rights::read));
  must(co_await both.client.send(source));
  co_await expect_patterns(both.server, 1, life_size);
  must(co_await both.client.write(source, target.region));
  const buffer copy = near.allocate(life_size);
  must(co_await both.client.read(copy, target.region));
  CHECK(holds_pattern(copy.bytes(), life_size, 0));
  must(co_await both.client.fetch_add(target.region, 1));
  must(co_await target.right.revoke());
  exposure second = must(co_await both.server.expose(target.memory, rights::read));
  must(co_await both.server.write(bytes_of(""), {}));  // Behind this a window must be freed.
  must(co_await second.revoke());
  co_await send_patterns(both.client, 1, 20);
  must(co_await both.client.close());
  co_await expect_patterns(both.server, 1, 20);
  const auto end = co_await both.server.recv();
  REQUIRE_FALSE(end.has_value());
  if (end.error() != errc::closed) throw failure(end.error());
}

}  // namespace

task<std::vector<error>> live_whole_life(bed& near, bed& far) {
  std::vector<error> errors;
  ends both;
  try {
    co_await shake_hands(near, far, both, errors);
    if (errors.empty()) co_await transfer_and_close(near, far, both);
  } catch (const failure& thrown) {
    errors.push_back(thrown.cause());
  }
  if (errors.empty()) co_return errors;
  // The side that had the fault may not be the one that noticed first.
  for (connection* each : {&both.client, &both.server}) {
    if (each->transport().empty()) continue;
    const auto sent = co_await each->send(bytes_of("still there?"));
    if (!sent) errors.push_back(sent.error());
    each->abort();
  }
  co_return errors;
}

}  // namespace test
