// A mesh that only sends, and never receives.
#include "tests/mesh/meshes.hpp"

using namespace test;

namespace {

// Sends succeed until the peer's end is known.
task<> send_until_failure(mesh& from, peer_id to) {
  for (;;) {
    const result<> sent = co_await from.send(to, {});
    if (!sent) co_return;
  }
}

// A life of a peer: it sends so many messages, and gets one.
task<channel> live(bed& t, mesh& publisher, const std::string& address, int life, int messages) {
  channel end = co_await pose_as_mesh(t, publisher, address, static_cast<char>(life + 1));
  co_await send_patterns(end, messages, 40);
  co_await tell(publisher, must(publisher.add_peer(address)), "news");
  must(co_await end.recv());
  co_return end;
}

// Leaves more unread than the inbox is meant for, and no channel.
task<> overfill(bed& t, mesh& publisher, const std::string& address) {
  channel end = co_await live(t, publisher, address, 0, 66);
  must(co_await end.close());
  co_await send_until_failure(publisher, must(publisher.add_peer(address)));
}

}  // namespace

TEST_SUITE("exhaustive") {
  TASK_CASE("a peer is reached however often it was lost, and its losses show as one", bed & t) {
    mesh publisher = open_mesh(t);
    const std::string address = open_mesh(t).address();
    const peer_id subscriber = must(publisher.add_peer(address));
    for (int life = 0; life < 70; ++life) {
      (co_await live(t, publisher, address, life, 0)).abort();
      co_await until(t.loop, [&] { return publisher.connection_count() == 0; });
      co_await send_until_failure(publisher, subscriber);
    }
    mesh last = open_mesh_at(t, address);
    co_await tell(publisher, subscriber, "still here");
    co_await expect_words(last, "still here");
    CHECK(must(co_await publisher.recv()).body.error() == errc::peer_lost);
    co_await expect_nothing(publisher);
  }
}

TASK_CASE("a send behind too many unread messages says so, and they are all kept", bed& t) {
  mesh_options options = small_mesh();
  options.connection.connect_timeout = 300ms;
  for (const bool is_lost : {false, true}) {
    mesh publisher = open_mesh(t, options);
    const std::string address = open_mesh(t).address();
    const peer_id subscriber = must(publisher.add_peer(address));
    co_await overfill(t, publisher, address);
    channel end = co_await live(t, publisher, address, 1, 3);
    if (is_lost) end.abort();
    if (!is_lost) must(co_await end.close());
    co_await send_until_failure(publisher, subscriber);

    mesh last = open_mesh_at(t, address);
    const error cause = failure_of(co_await publisher.send(subscriber, {}));
    CHECK(cause == errc::resource_limit);
    CHECK(mentions(cause, "call recv()"));
    // An abort may overtake the last three.
    for (int left = is_lost ? 66 : 66 + 3; left != 0;) {
      const envelope next = must(co_await publisher.recv());
      left -= next.body ? 1 : 0;
    }
    co_await tell(publisher, subscriber, "room again");
    co_await expect_words(last, "room again");
  }
}
