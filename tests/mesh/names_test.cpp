// Host names, which the awaitable calls look up off the reactor.
#include <optional>

#include "tests/mesh/meshes.hpp"

using namespace test;

TEST_CASE("the plain calls take a host name") {
  uring_reactor loop;
  bed t(loop);
  mesh own = must(mesh::open(t.context, "shm://localhost:0"));
  const peer_id first = must(own.add_peer("127.0.0.1:7"));
  CHECK(must(own.add_peer("LocalHost:7")) == first);
}

TASK_CASE("meshes that are opened and added by name reach each other", bed& t) {
  mesh left = must(co_await mesh::async_open(t.context, "shm://localhost:0"));
  mesh right = must(co_await mesh::async_open(t.context, "shm://127.0.0.1:0"));
  const std::string name = "shm://localhost" + left.address().substr(left.address().rfind(':'));
  started adding(t.loop, right.async_add_peer(name));
  CHECK(!adding.done());  // The reactor goes on while the name is looked up.
  const peer_id peer = must(co_await adding.outcome());
  CHECK(peer == id_of(right, left));
  CHECK(must(co_await right.async_add_peer(name).timeout(0s)) == peer);
  co_await tell(right, peer, "by name");
  CHECK(co_await expect_words(left, "by name") == id_of(left, right));
}

TASK_CASE("async_open gives the errors of open", bed& t) {
  const mesh own = open_mesh(t);
  const std::string taken = own.address();
  CHECK(failure_of(co_await mesh::async_open(t.context, taken)) == errc::address_in_use);
  CHECK(failure_of(co_await mesh::async_open(t.context, "")) == errc::invalid_argument);
  const mesh_options none{.max_connections = 0};
  CHECK(mentions(failure_of(co_await mesh::async_open(t.context, taken, none)), "at least 1"));
}

TASK_CASE("a look-up ends with a stop, its mesh or its context", bed& t) {
  std::optional<bed> other(std::in_place, t.loop);
  mesh closed = open_mesh(t), destroyed = open_mesh(t);
  started stopped(t.loop, closed.async_add_peer("localhost:7"));
  started stopped_open(t.loop, mesh::async_open(t.context, "shm://localhost:0"));
  stopped.request_stop();
  stopped_open.request_stop();
  started at_close(t.loop, closed.async_add_peer("localhost:8"));
  started closing(t.loop, closed.close());
  started at_destruction(t.loop, destroyed.async_add_peer("localhost:9"));
  destroyed = {};
  started orphaned(t.loop, mesh::async_open(other->context, "shm://localhost:0"));
  other.reset();
  CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await stopped_open.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await at_close.outcome()) == errc::closed);
  CHECK(failure_of(co_await at_destruction.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await orphaned.outcome()) == errc::cancelled);
  must(co_await closing.outcome());
}
