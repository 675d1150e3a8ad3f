// The key-value example in one process, with clients that stop halfway or speak nonsense.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <mutex>

#include "examples/kv/client.hpp"
#include "examples/kv/server.hpp"
#include "tests/support/bed.hpp"

using namespace test;
using kv::word;

namespace {

kv::clock::time_point in_time() { return kv::clock::now() + 1h; }

// A server with three threads, and a reactor for its clients. The test's thread blocks on that.
struct shop {
  explicit shop(kv::server_options options = {.request_time_limit = 1h})
      : server(completed(std::move(options))) {
    listener listening = must(porter.context().listen(setting("CORDMA_TEST_ADDRESS")));
    address = listening.address();
    porter.reactor().spawn(server.accept_from(std::move(listening)));
  }

  kv::server_options completed(kv::server_options options) {
    options.threads = 3;
    options.make_reactor = [] { return make(reactor_kind::uring); };
    options.log = [this](const std::string& line) {
      const std::lock_guard lock(log_mutex);
      log += line;
    };
    return options;
  }

  result<connection> dial() {
    return network.block_on(network.context().connect(address, kv::link_options));
  }
  kv::client new_client() { return {network.context(), must(dial())}; }

  void put(kv::client& client, const std::string& key, std::size_t size, std::uint64_t seed) {
    const buffer value = must(network.context().allocate(size));
    fill(value.bytes(), seed);
    network.block_on(client.put(key, value, in_time()));
  }
  bool has(kv::client& client, const std::string& key, std::size_t size, std::uint64_t seed) {
    const auto value = network.block_on(client.get(key, in_time()));
    return value && holds_pattern(value->bytes(), size, seed);
  }

  // The steps of a request, for a client that takes its time.
  void say(connection& raw, const kv::frame& what) {
    must(network.block_on(raw.send(kv::encode(what))));
  }
  kv::frame hear(connection& raw) {
    return kv::decode(must(network.block_on(raw.recv())).bytes()).value();
  }
  remote_region begin_get(connection& raw, const std::string& key) {
    say(raw, {word::get, {}, key});
    const kv::frame offer = hear(raw);
    REQUIRE(offer.says == word::ok);
    return offer.value;
  }
  result<buffer> fetch(connection& raw, remote_region from) {
    buffer copy = must(network.context().allocate(from.length));
    if (auto read = network.block_on(raw.read(copy, from)); !read) return read.error();
    return copy;
  }
  error end_of(connection& raw) { return failure_of(network.block_on(raw.recv())); }

  // Once the server has shut down.
  std::string whole_log() {
    server.shut_down();
    return log;
  }

  std::mutex log_mutex;
  std::string log;
  kv::server server;
  reactor_thread porter;
  reactor_thread network;
  std::string address;
};

}  // namespace

TEST_CASE_FIXTURE(shop, "a value that one thread's client put is there for all") {
  kv::client writer = new_client();
  kv::client reader = new_client();
  const std::string longest(kv::max_key_size, 'k');
  for (const std::size_t size : {0, 1, 5000, 300'000}) {
    put(writer, longest, size, size);
    CHECK(has(reader, longest, size, size));
  }
  CHECK(network.block_on(writer.erase(longest, in_time())));
  CHECK_FALSE(network.block_on(writer.erase(longest, in_time())));
  CHECK_FALSE(network.block_on(reader.get(longest, in_time())).has_value());
  CHECK_THROWS_AS(put(writer, longest + 'k', 1, 0), std::invalid_argument);
  CHECK_THROWS_AS(put(writer, "", 1, 0), std::invalid_argument);
  CHECK(whole_log().empty());
}

// A value's size is its seed, and all sizes come from one shelf of the pool, which reuses memory.
TEST_CASE_FIXTURE(shop, "readers get only whole values, in order, while writers replace them") {
  constexpr std::size_t first = 9000;
  constexpr std::size_t puts = 40;
  kv::client own = new_client();
  put(own, "key", first, first);
  const auto write = [&](std::size_t parity) {
    kv::client client = new_client();
    for (std::size_t size = first + parity; size < first + 2 * puts; size += 2) {
      put(client, "key", size, size);
    }
  };
  std::atomic<bool> written = false;
  const auto read = [&] {
    kv::client client = new_client();
    std::array<std::size_t, 2> newest{};
    for (bool last = false; !std::exchange(last, written);) {
      const buffer value = network.block_on(client.get("key", in_time())).value();
      CHECK(holds_pattern(value.bytes(), value.size(), value.size()));
      CHECK(value.size() >= std::exchange(newest[value.size() % 2], value.size()));
    }
    CHECK(std::ranges::max(newest) >= first + 2 * puts - 2);
  };
  std::array readers{std::async(std::launch::async, read), std::async(std::launch::async, read)};
  std::array writers{std::async(std::launch::async, write, 0),
                     std::async(std::launch::async, write, 1)};
  for (auto& each : writers) each.wait();
  written = true;
  for (auto* side : {&writers, &readers}) {
    for (auto& each : *side) each.get();
  }
  CHECK(whole_log().empty());
}

TEST_CASE("a get under way keeps its value, which counts against the capacity until it is done") {
  shop s({.capacity = 40'000, .request_time_limit = 1h});  // two values
  constexpr std::size_t size = 8193;
  kv::client writer = s.new_client();
  connection slow = must(s.dial());
  s.put(writer, "key", size, 1);
  const remote_region offered = s.begin_get(slow, "key");
  s.put(writer, "key", size, 2);
  CHECK_THROWS_WITH(s.put(writer, "key", size, 3), "the server is full; erase some keys");
  CHECK(s.network.block_on(writer.erase("key", in_time())));
  s.put(writer, "other", size, 4);
  CHECK(holds_pattern(must(s.fetch(slow, offered)).bytes(), size, 1));

  s.say(slow, {word::done});
  s.say(slow, {word::get, {}, "key"});
  CHECK(s.hear(slow).says == word::missing);
  s.put(writer, "key", size, 5);
  CHECK(s.has(writer, "key", size, 5));
  CHECK(s.fetch(slow, offered).error() == errc::access_denied);
}

TEST_CASE("when the server's deadline passes, the client can read no more, and the room is free") {
  shop s({.capacity = 20'000, .request_time_limit = 1s});  // one value
  kv::client other = s.new_client();
  connection slow = must(s.dial());
  s.put(other, "key", 10'000, 1);
  const remote_region offered = s.begin_get(slow, "key");
  CHECK(s.network.block_on(other.erase("key", in_time())));
  CHECK(s.end_of(slow) == errc::closed);
  s.put(other, "key", 10'000, 2);
  CHECK(s.fetch(slow, offered).has_error());
  CHECK(s.has(other, "key", 10'000, 2));
  CHECK(s.whole_log().starts_with("dropped a client: recv: timed out"));
}

TEST_CASE("when the client's deadline passes, the late answer is not taken for the next") {
  reactor_thread network;
  listener listening = must(network.context().listen(setting("CORDMA_TEST_ADDRESS")));
  auto [dialed, accepted] = network.block_on(
      when_all(network.context().connect(listening.address()), listening.accept()));
  kv::client client(network.context(), must(std::move(dialed)));
  CHECK_THROWS_WITH(network.block_on(client.get("key", kv::clock::now() + 20ms)),
                    doctest::Contains("timed out"));
  (void)network.block_on(accepted.value().send(kv::encode({word::missing})));
  CHECK_THROWS_WITH(network.block_on(client.get("other", in_time())), doctest::Contains("aborted"));
}

TEST_CASE_FIXTURE(shop, "a bad request is refused, and a put that cannot be read changes nothing") {
  kv::client honest = new_client();
  put(honest, "key", 100, 1);
  connection raw = must(dial());
  for (const auto& bytes : {
           pattern(0, 0),
           pattern(24, 0),
           kv::encode({word{200}, {}, "key"}),
           kv::encode({word::done, {}, "key"}),
           kv::encode({word::get, {}, ""}),
           kv::encode({word::get, {}, std::string(kv::max_key_size + 1, 'k')}),
           kv::encode({word::put, {0, kv::max_value_size + 1, 0}, "key"}),
           kv::encode({word::put, {~std::uint64_t{0}, 2, 0}, "key"}),
       }) {
    must(network.block_on(raw.send(bytes)));
    CHECK(hear(raw).says == word::bad_request);
  }
  say(raw, {word::put, {4096, 100, 12345}, "key"});
  CHECK(detail::is_set(end_of(raw)));

  connection hasty = must(dial());
  begin_get(hasty, "key");
  say(hasty, {word::erase, {}, "key"});
  CHECK(end_of(hasty) == errc::closed);
  CHECK(has(honest, "key", 100, 1));
  CHECK(whole_log().find("did not end with done") != std::string::npos);
}

TEST_CASE("a client beyond the limit is turned away") {
  shop s({.max_clients = 1});
  const connection first = must(s.dial());
  const error refusal = s.dial().error();
  CHECK(refusal == errc::rejected);
  CHECK(text_of(refusal.private_data()).starts_with("too many clients"));
}

TEST_CASE_FIXTURE(shop, "shutting down closes idle clients, and lets a get under way finish") {
  kv::client writer = new_client();
  put(writer, "key", 5000, 1);
  // Clients go to the threads in turn, so the first and last of these share one.
  std::array clients{must(dial()), must(dial()), must(dial()), must(dial())};
  for (connection& each : clients) {  // An answer shows that the server's handshake is over too.
    say(each, {word::erase, {}, "none"});
    CHECK(hear(each).says == word::missing);
  }
  connection& busy = clients[0];
  const remote_region offered = begin_get(busy, "key");
  auto shutting_down = std::async(std::launch::async, [&] { server.shut_down(); });
  for (connection& idle : std::span(clients).subspan(1)) CHECK(end_of(idle) == errc::closed);
  CHECK(holds_pattern(must(fetch(busy, offered)).bytes(), 5000, 1));
  say(busy, {word::done});
  CHECK(end_of(busy) == errc::closed);
  shutting_down.get();
  CHECK(log.empty());
}

TEST_CASE("shutting down waits for a stalled get no longer than its deadline") {
  shop s({.request_time_limit = 1s});
  kv::client writer = s.new_client();
  s.put(writer, "key", 100, 1);
  connection stalled = must(s.dial());
  s.begin_get(stalled, "key");
  CHECK(s.whole_log().starts_with("dropped a client: recv: timed out"));
}

TEST_CASE("an idle client is dropped") {
  shop s({.idle_time_limit = 50ms});
  connection idle = must(s.dial());
  CHECK(s.end_of(idle) == errc::closed);
  CHECK(s.whole_log() == "dropped a client: it was idle too long");
}
