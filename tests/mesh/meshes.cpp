#include "tests/mesh/meshes.hpp"

#include <cstdlib>

namespace test {

mesh_options small_mesh(std::size_t max_connections) {
  const char* source = std::getenv("CORDMA_TEST_SOURCE");
  return {.connection = {.max_message_size = 1024,
                         .send_depth = 16,
                         .recv_depth = 12,
                         .connect_timeout = 30s,
                         .source_address = source != nullptr ? source : ""},
          .max_connections = max_connections};
}

mesh open_mesh(bed& t, mesh_options options) {
  return open_mesh_at(t, setting("CORDMA_TEST_ADDRESS"), options);
}

mesh open_mesh_at(bed& t, const std::string& address, mesh_options options) {
  return must(mesh::open(t.context, address, options));
}

peer_id id_of(mesh& in, const mesh& peer) { return must(in.add_peer(peer.address())); }

task<> send_numbered(mesh& from, peer_id to, std::size_t count, std::size_t size) {
  for (std::size_t number = 0; number < count; ++number) {
    const auto bytes = pattern(size, number);
    must(co_await from.send(to, bytes));
  }
}

task<> expect_numbered(mesh& at, std::size_t peers, std::size_t count, std::size_t size) {
  std::map<peer_id, std::size_t> received;
  for (std::size_t left = peers * count; left != 0; --left) {
    const envelope next = must(co_await at.recv());
    const std::size_t number = received[next.from]++;
    REQUIRE(number < count);
    REQUIRE_MESSAGE(holds_pattern(next.body.value().bytes(), size, number), "message ", number);
  }
  REQUIRE(received.size() == peers);
}

task<> tell(mesh& from, peer_id to, std::string words) {
  must(co_await from.send(to, bytes_of(words)));
}

task<peer_id> expect_words(mesh& at, std::string words) {
  const envelope next = must(co_await at.recv());
  REQUIRE(text_of(next.body.value().bytes()) == words);
  co_return next.from;
}

task<> expect_nothing(mesh& at) {
  const result<envelope> next = co_await at.recv().timeout(20ms);
  if (next) FAIL("there is an envelope: ", next->body.error());
  REQUIRE(next.error() == errc::timed_out);
}

task<std::size_t> fill_up(mesh& from, peer_id to, std::size_t size) {
  co_await send_numbered(from, to, 1, size);  // This one may take long, as it connects.
  for (std::size_t sent = 1;; ++sent) {
    const auto bytes = pattern(size, sent);
    const auto outcome = co_await from.send(to, bytes).timeout(200ms);
    if (outcome.error() == errc::timed_out) co_return sent;
    must(outcome);
    REQUIRE(sent < 1000);
  }
}

std::string hello_from(const std::string& address, char instance, char version) {
  return "cordmesh" + std::string{version, 0, 1, 0} + std::string(8, instance) + address;
}

task<channel> pose_as_mesh(bed& t, const mesh& target, std::string address, char instance) {
  const connection_options options = small_mesh().connection;
  connection wire = must(co_await t.context.connect(target.address(), options));
  const std::string hello = hello_from(address, instance);
  must(co_await wire.send(bytes_of(hello)));
  const std::string answer = text_of(must(co_await wire.recv()).bytes());
  REQUIRE(answer.substr(0, 12) == "cordmesh" + std::string{1, 0, 2, 0});
  co_return must(co_await channel::open(std::move(wire)));
}

}  // namespace test
