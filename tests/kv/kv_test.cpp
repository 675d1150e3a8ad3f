// The key-value example in one process. tests/rpc has the clients that stall or speak nonsense.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>

#include "examples/kv/client.hpp"
#include "examples/kv/handlers.hpp"
#include "examples/kv/protocol.hpp"
#include "tests/support/bed.hpp"

using namespace test;

namespace {

kv::clock::time_point in_time() { return kv::clock::now() + 1h; }

// A server with three threads, and a reactor for its clients. The test's thread blocks on that.
struct shop {
  explicit shop(std::size_t capacity = 256 << 20) : values(capacity) {
    server.add_context(cores[1].context());
    server.add_context(cores[2].context());
    kv::add_handlers(server, cores[0].context(), values, 1h);
    cores[0].reactor().spawn(server.run());
  }
  ~shop() { must(cores[0].block_on(server.drain())); }

  kv::client new_client() { return {network.context(), server.address()}; }

  void put(kv::client& client, const std::string& key, std::size_t size, std::uint64_t seed) {
    const buffer value = must(network.context().allocate(size));
    fill(value.bytes(), seed);
    network.block_on(client.put(key, value, in_time()));
  }
  bool has(kv::client& client, const std::string& key, std::size_t size, std::uint64_t seed) {
    const auto value = network.block_on(client.get(key, in_time()));
    return value && holds_pattern(value->bytes, size, seed);
  }

  kv::store values;
  std::array<reactor_thread, 3> cores;
  rpc::server server = must(rpc::server::open(cores[0].context(), setting("CORDMA_TEST_ADDRESS")));
  reactor_thread network;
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
}

// A value's size is its seed, and all sizes come from one size class of the pool, which reuses
// memory.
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
      const auto value = network.block_on(client.get("key", in_time())).value();
      const std::size_t size = value.bytes.size();
      CHECK(holds_pattern(value.bytes, size, size));
      CHECK(size >= std::exchange(newest[size % 2], size));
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
}

TEST_CASE("a full server refuses a put, and has room again after an erase") {
  shop s(20'000);  // one value
  kv::client client = s.new_client();
  s.put(client, "key", 10'000, 1);
  CHECK_THROWS_WITH(s.put(client, "key", 10'000, 2), doctest::Contains("the server is full"));
  CHECK(s.has(client, "key", 10'000, 1));
  CHECK(s.network.block_on(client.erase("key", in_time())));
  s.put(client, "other", 10'000, 3);
}

TEST_CASE_FIXTURE(shop, "the server checks a key itself") {
  rpc::client raw(network.context(), server.address());
  for (const char* method : {"get", "put", "erase"}) {
    for (const auto& key : {pattern(0, 0), pattern(kv::max_key_size + 1, 0)}) {
      CHECK(mentions(network.block_on(raw.call(method, key)).error(), "a bad key"));
    }
  }
}
