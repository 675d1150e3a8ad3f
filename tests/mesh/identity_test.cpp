// Who a peer is, and what one that is no mesh can do.
#include "tests/mesh/meshes.hpp"

using namespace test;

namespace {

std::string port_of(const mesh& open) { return open.address().substr(open.address().rfind(':')); }

// These take the name of a setting.
std::string scheme_in(const char* name) {
  return setting(name).substr(0, setting(name).find("://") + 3);
}
std::string without_port(const char* name) {
  return setting(name).substr(0, setting(name).rfind(':'));
}

mesh_options from_any_source() {
  mesh_options options = small_mesh();
  options.connection.source_address = {};
  return options;
}

}  // namespace

TASK_CASE("a caller has the id that add_peer gives, before or after, and can be answered", bed& t) {
  mesh hub = open_mesh(t), early = open_mesh(t), late = open_mesh(t);
  const peer_id added = id_of(hub, early);
  CHECK(hub.connection_count() == 0);
  co_await tell(early, id_of(early, hub), "early");
  CHECK(co_await expect_words(hub, "early") == added);

  co_await tell(late, id_of(late, hub), "late");
  const peer_id caller = co_await expect_words(hub, "late");
  CHECK(must(hub.address_of(caller)) == late.address());
  CHECK(failure_of(hub.address_of(peer_id{99})) == errc::invalid_argument);
  co_await tell(hub, caller, "reply");
  CHECK(co_await expect_words(late, "reply") == id_of(late, hub));
  CHECK(id_of(hub, late) == caller);
  CHECK(caller != added);
  CHECK(hub.connection_count() == 2);
}

TASK_CASE("each spelling of an address gives one id, and a bad one an error", bed& t) {
  mesh own = open_mesh(t);
  const peer_id first = must(own.add_peer("127.0.0.1:7"));
  for (const char* same : {" 127.0.0.1:7\n", "SHM://127.0.0.1:7", "LocalHost:7"}) {
    CHECK(must(co_await own.async_add_peer(same)) == first);
  }
  CHECK(must(own.add_peer("127.0.0.1:8")) != first);
  for (const char* bad : {"", "127.0.0.1", "127.0.0.1:0", "smoke://127.0.0.1:7"}) {
    CHECK(failure_of(own.add_peer(bad)) == errc::invalid_argument);
    CHECK(failure_of(co_await own.async_add_peer(bad)) == errc::invalid_argument);
  }
  CHECK(failure_of(co_await own.send(peer_id{}, {})) == errc::invalid_argument);
  CHECK(failure_of(co_await own.remove_peer(peer_id{99})) == errc::invalid_argument);
  CHECK(failure_of(co_await mesh().recv()) == errc::invalid_argument);
  CHECK(failure_of(mesh::open(t.context, own.address())) == errc::address_in_use);
  const std::string free = setting("CORDMA_TEST_ADDRESS");
  CHECK(mentions(failure_of(mesh::open(t.context, free, {.max_connections = 0})), "at least 1"));
  CHECK(mentions(failure_of(mesh::open(t.context, free, {{.recv_depth = 1}})), "recv_depth"));
}

TASK_CASE("a mesh on a wildcard goes by this host's address", bed& t) {
  mesh wild = open_mesh_at(t, scheme_in("CORDMA_TEST_ADDRESS") + "0.0.0.0:0");
  const std::string specific = without_port("CORDMA_TEST_ADDRESS") + port_of(wild);
  mesh before = open_mesh(t), after = open_mesh(t);
  const peer_id added = must(before.add_peer(specific));
  co_await tell(wild, id_of(wild, before), "one");
  CHECK(co_await expect_words(before, "one") == added);
  CHECK(id_of(before, wild) == added);
  co_await tell(wild, id_of(wild, after), "two");
  const peer_id caller = co_await expect_words(after, "two");
  CHECK(must(after.add_peer(specific)) == caller);
  CHECK(must(wild.add_peer(specific)) == id_of(wild, wild));
}

TASK_CASE("meshes know each other by IPv6 addresses, too", bed& t) {
  mesh left = open_mesh_at(t, setting("CORDMA_TEST_ADDRESS_V6"), from_any_source());
  mesh right = open_mesh_at(t, setting("CORDMA_TEST_ADDRESS_V6"), from_any_source());
  co_await tell(left, id_of(left, right), "one");
  const peer_id caller = co_await expect_words(right, "one");
  CHECK(caller == id_of(right, left));
}

TASK_CASE("two addresses that turn out to be one mesh share a channel", bed& t) {
  mesh own = open_mesh(t);
  const listener first_listener = t.listen();
  listener second_listener = t.listen();
  channel shared = co_await pose_as_mesh(t, own, first_listener.address(), 'a');
  const peer_id second = must(own.add_peer(second_listener.address()));
  started sending(t.loop, own.send(second, bytes_of("one")));
  connection call = must(co_await second_listener.accept());
  must(co_await call.recv());
  const std::string welcome = "cordmesh" + std::string{1, 0, 2, 0} + std::string(8, 'a');
  must(co_await call.send(bytes_of(welcome)));
  CHECK(failure_of(co_await call.recv()) == errc::closed);
  must(co_await sending.outcome());
  co_await tell(own, second, "two");
  CHECK(text_of(must(co_await shared.recv()).bytes()) == "one");
  CHECK(text_of(must(co_await shared.recv()).bytes()) == "two");
  CHECK(own.connection_count() == 1);
  must(co_await own.remove_peer(second));
  CHECK(failure_of(co_await shared.recv()) == errc::closed);
}

TASK_CASE("two addresses are one mesh only while that is known", bed& t) {
  for (const bool successor_calls : {false, true}) {
    mesh own = open_mesh(t), first = open_mesh(t);
    listener listening = t.listen();
    const std::string address = listening.address();
    channel shared = co_await pose_as_mesh(t, own, first.address(), 'a');
    const peer_id second = must(own.add_peer(address));
    started sending(t.loop, own.send(second, bytes_of("one")));
    connection call = must(co_await listening.accept());
    must(co_await call.recv());
    const std::string welcome = "cordmesh" + std::string{1, 0, 2, 0} + std::string(8, 'a');
    must(co_await call.send(bytes_of(welcome)));
    must(co_await sending.outcome());
    must(co_await shared.recv());
    must(co_await call.close());
    listening.close();

    mesh successor = open_mesh_at(t, address);
    if (successor_calls) {
      co_await tell(successor, id_of(successor, own), "here");
      CHECK(co_await expect_words(own, "here") == second);
    } else {
      must(co_await shared.close());
      co_await until(t.loop, [&] { return own.connection_count() == 0; });
    }
    co_await send_numbered(own, second, 3);
    co_await expect_nothing(first);
    co_await expect_numbered(successor, 1, 3);
  }
}

TASK_CASE("a peer that restarts keeps its id, and its messages their order", bed& t) {
  mesh hub = open_mesh(t), first = open_mesh(t);
  const std::string address = first.address();
  co_await send_numbered(first, id_of(first, hub), 5);
  must(co_await first.close());
  mesh second = open_mesh_at(t, address);
  co_await tell(second, id_of(second, hub), "again");
  co_await expect_numbered(hub, 1, 5);
  CHECK(co_await expect_words(hub, "again") == id_of(hub, first));
  co_await tell(hub, id_of(hub, first), "welcome back");
  co_await expect_words(second, "welcome back");
}

TASK_CASE("a send reaches a restarted peer, though much from before is unread", bed& t) {
  mesh hub = open_mesh(t), first = open_mesh(t);
  co_await send_numbered(first, id_of(first, hub), 66);
  must(co_await first.close());
  mesh second = open_mesh_at(t, first.address());
  co_await expect_nothing(second);
  co_await tell(hub, id_of(hub, second), "welcome back");
  co_await expect_words(second, "welcome back");
  co_await expect_numbered(hub, 1, 66);
  co_await expect_nothing(hub);
}

TASK_CASE("a new instance takes over from one whose loss is not yet known", bed& t) {
  mesh hub = open_mesh(t), successor = open_mesh(t);
  channel stale = co_await pose_as_mesh(t, hub, successor.address(), 'a');
  must(co_await stale.send(bytes_of("old")));
  const peer_id peer = co_await expect_words(hub, "old");
  co_await tell(successor, id_of(successor, hub), "new");
  CHECK(failure_of(co_await stale.recv()) == errc::closed);
  co_await tell(hub, peer, "to the new one");
  co_await expect_words(successor, "to the new one");

  stale.abort();
  const envelope loss = must(co_await hub.recv());
  CHECK(loss.from == peer);
  CHECK(loss.body.error() == errc::peer_lost);
  CHECK(co_await expect_words(hub, "new") == peer);
}

TASK_CASE("unknown peers are forgotten beyond their limit, but not while connected", bed& t) {
  mesh_options options = small_mesh();
  options.max_unknown_peers = 1;
  mesh hub = open_mesh(t, options), first = open_mesh(t), second = open_mesh(t);
  co_await tell(first, id_of(first, hub), "one");
  const peer_id forgotten = co_await expect_words(hub, "one");
  const peer_id to_hub = id_of(second, hub);
  const error refusal = failure_of(co_await second.send(to_hub, {}));
  CHECK(refusal == errc::rejected);
  CHECK(mentions(refusal, "max_unknown_peers"));

  must(co_await first.close());
  result<> sent = refusal;
  while (sent.error() == errc::rejected) sent = co_await second.send(to_hub, bytes_of("two"));
  CHECK(co_await expect_words(hub, "two") != forgotten);
  CHECK(failure_of(co_await hub.send(forgotten, {})) == errc::invalid_argument);
}

TASK_CASE("callers that are silent, or no mesh, harm nobody", bed& t) {
  mesh hub = open_mesh(t), honest = open_mesh(t);
  const connection_options options = small_mesh().connection;
  const connection silent = must(co_await t.context.connect(hub.address(), options));
  const std::vector<std::string> openings{"", "GET / HTTP/1.1", hello_from("no address", 'a'),
                                          hello_from("some.name:7", 'b')};
  for (const std::string& opening : openings) {
    connection odd = must(co_await t.context.connect(hub.address(), options));
    must(co_await odd.send(bytes_of(opening)));
    CHECK(failure_of(co_await odd.recv()) == errc::closed);
  }
  connection newer = must(co_await t.context.connect(hub.address(), options));
  const std::string hello = hello_from(honest.address(), 'c', 2);
  must(co_await newer.send(bytes_of(hello)));
  CHECK(text_of(must(co_await newer.recv()).bytes()).starts_with("cordmesh\1"));
  CHECK(failure_of(co_await newer.recv()) == errc::closed);

  channel twin = co_await pose_as_mesh(t, hub, hub.address(), 'd');
  must(co_await twin.send(bytes_of("I am you")));
  CHECK(co_await expect_words(hub, "I am you") != id_of(hub, hub));
  co_await tell(honest, id_of(honest, hub), "still here");
  CHECK(co_await expect_words(hub, "still here") == id_of(hub, honest));
}

TASK_CASE("a send to what is no mesh says so, and holds up no other", bed& t) {
  mesh own = open_mesh(t), other = open_mesh(t);
  listener listening = t.listen();
  const peer_id odd = must(own.add_peer(listening.address()));
  const std::vector<std::pair<std::string, std::string>> answers{
      {"HTTP/1.1 400", "no mesh"},
      {hello_from("", 'a'), "echo"},
      {hello_from("", 'a', 2), "version 2"}};
  for (const auto& [answer, explanation] : answers) {
    started sending(t.loop, own.send(odd, {}));
    connection server = must(co_await listening.accept());
    CHECK(text_of(must(co_await server.recv()).bytes()).ends_with(own.address()));
    co_await tell(own, id_of(own, other), "meanwhile");
    co_await expect_words(other, "meanwhile");
    must(co_await server.send(bytes_of(answer)));
    const error cause = failure_of(co_await sending.outcome());
    CHECK(cause == errc::protocol_error);
    CHECK(mentions(cause, explanation));
    CHECK(mentions(cause, listening.address()));
  }
}

TEST_SUITE("exhaustive") {
  TASK_CASE("a burst of callers all get through", bed & t) {
    mesh hub = open_mesh(t);
    std::vector<mesh> callers(140);
    std::vector<task<>> work;
    for (mesh& each : callers) {
      each = open_mesh(t);
      work.push_back(send_numbered(each, id_of(each, hub), 1));
    }
    work.push_back(expect_numbered(hub, callers.size(), 1));
    co_await when_all(std::move(work));
  }

  TASK_CASE("a crowd of silent callers is thinned, the oldest first", bed & t) {
    mesh hub = open_mesh(t), honest = open_mesh(t);
    std::vector<connection> crowd;
    const connection_options options = small_mesh().connection;
    while (crowd.size() < 128) {
      crowd.push_back(must(co_await t.context.connect(hub.address(), options)));
    }
    co_await tell(honest, id_of(honest, hub), "let me through");
    co_await expect_words(hub, "let me through");
    const std::string later = "cordmesh" + std::string{1, 0, 3, 0};
    CHECK(text_of(must(co_await crowd[0].recv()).bytes()).starts_with(later));
    CHECK(failure_of(co_await crowd[0].recv()) == errc::closed);
    CHECK(failure_of(co_await crowd[1].recv().timeout(0s)) == errc::timed_out);
  }
}
