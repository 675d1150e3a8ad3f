#include <unistd.h>

#include <csignal>

#include "tests/rdma_support/fault_clock.hpp"
#include "tests/rdma_support/streams.hpp"
#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/verbs/process_state.hpp"

using namespace test;

namespace {

// No timer of ours may be what ends a wait.
constexpr connection_options untimed{.connect_timeout = 1h, .close_timeout = 1h, .keepalive = 0ms};
constexpr std::size_t exposed_size = 256 << 10;

// It exposes memory, and then does as the first message says.
task<> serve_until_killed(bed& t, connection& peer) {
  const shared_memory offered = co_await t.share(peer, exposed_size, rights::read | rights::write);
  const auto advertisement = offered.region.to_bytes();
  must(co_await peer.send(advertisement));
  const std::string order = text_of(must(co_await peer.recv()).bytes());
  std::size_t count = 0;
  if (order == "send") co_await send_until_failure(peer, count);
  if (order == "receive") co_await receive_until_failure(peer, count);
  must(co_await t.loop.sleep_for(1h));
}

// It tells where it listens, and answers a client only as far as it is told to.
task<> listen_until_killed(bed& t, connection& control) {
  listener listening = t.listen(untimed);
  const std::string address = listening.address();
  must(co_await control.send(bytes_of(address)));
  must(co_await control.recv());
  connection_request request = must(co_await listening.next_request());
  must(co_await control.send(bytes_of("taken")));
  must(co_await control.recv());
  connection peer = must(co_await request.accept());
  co_await serve_until_killed(t, peer);
}

// Several of these start at once, which can take longer than the usual connect_timeout.
void run_patiently(const std::string& address, task<> (*body)(bed&, connection&)) {
  uring_reactor loop;
  bed t(loop);
  const auto connect_and_run = [&]() -> task<> {
    connection peer = must(co_await t.context.connect(address, untimed));
    co_await body(t, peer);
  };
  loop.run(connect_and_run());
}

const role doomed_client("doomed_client", [](const std::string& address) {
  run_patiently(address, serve_until_killed);
});
const role doomed_server("doomed_server", [](const std::string& address) {
  run_patiently(address, listen_until_killed);
});

class victim {
 public:
  victim(bed& t, const role& part)
      : listening(t.listen(untimed)), process(part, listening.address()) {}

  fault_clock kill(const std::string& stage) const {
    process.signal(SIGKILL);
    return {"the peer was killed " + stage, 10s};
  }

  listener listening;
  child process;
  connection control;
};

enum class progress { request_sent, request_taken, accepted };

// Leaves the connect under way in `dialing`.
task<> dial_doomed_server(bed& t, victim& server, progress stage,
                          std::optional<started<connection>>& dialing) {
  server.control = must(co_await server.listening.accept());
  const std::string address = text_of(must(co_await server.control.recv()).bytes());
  dialing.emplace(t.loop, t.context.connect(address, untimed));
  if (stage == progress::request_sent) {
    // A client makes its queue pair, here the second, in the step that sends its request.
    co_await until(t.loop, [] { return kernel_objects("qp") == 2; });
    co_return;
  }
  must(co_await server.control.send(bytes_of("take it")));
  must(co_await server.control.recv());
  if (stage == progress::accepted) must(co_await server.control.send(bytes_of("accept it")));
}

task<connection> connect_to(bed& t, victim& other, const role& part) {
  if (&part == &doomed_client) co_return must(co_await other.listening.accept());
  std::optional<started<connection>> dialing;
  co_await dial_doomed_server(t, other, progress::accepted, dialing);
  co_return must(co_await dialing->outcome());
}

task<error> close_stalled(bed& t, connection& peer, std::size_t& count) {
  co_await send_patterns(peer, untimed.recv_depth + 1, 10);
  started closing(t.loop, peer.close());
  ++count;
  co_return failure_of(co_await closing.outcome());
}

task<error> wait_idly(connection& peer, std::size_t& count) {
  must(co_await peer.flush());
  ++count;
  co_return failure_of(co_await peer.recv());
}

struct activity {
  const char* name;
  const char* order;  // for the peer
  std::size_t steps;  // before the kill
  bool reaches_into_peer;
  task<error> (*run)(bed&, connection&, transfer, std::size_t& count);
};

const activity activities[]{
    {"while idle", "wait", 1, false,
     [](bed&, connection& peer, transfer, std::size_t& count) { return wait_idly(peer, count); }},
    {"while it sent", "send", 10, false,
     [](bed&, connection& peer, transfer, std::size_t& count) {
       return receive_until_failure(peer, count);
     }},
    {"while it received", "receive", 40, false,
     [](bed&, connection& peer, transfer, std::size_t& count) {
       return send_until_failure(peer, count);
     }},
    {"during a write", "wait", 2, true,
     [](bed&, connection& peer, transfer what, std::size_t& count) {
       return write_until_failure(peer, what, count);
     }},
    {"during a read", "wait", 2, true,
     [](bed&, connection& peer, transfer what, std::size_t& count) {
       return read_until_failure(peer, what, count);
     }},
    {"during our close", "wait", 1, false,
     [](bed& t, connection& peer, transfer, std::size_t& count) {
       return close_stalled(t, peer, count);
     }},
};

task<> kill_during(bed& t, const role& part, const activity& work) {
  victim other(t, part);
  connection peer = co_await connect_to(t, other, part);
  const buffer near = t.allocate(exposed_size);
  const transfer what{near, must(remote_region::from_bytes(must(co_await peer.recv()).bytes()))};
  must(co_await peer.send(bytes_of(work.order)));

  std::size_t count = 0;
  error cause;
  std::optional<fault_clock> since;
  const auto run = [&]() -> task<> { cause = co_await work.run(t, peer, what, count); };
  const auto strike = [&]() -> task<> {
    co_await until(t.loop, [&] { return count >= work.steps || cause.code(); });
    CHECK_MESSAGE(!cause.code(), cause);
    since = other.kill(work.name);
  };
  co_await when_all(tasks(run(), strike()));
  if (work.reaches_into_peer) {
    // The kernel may take the dead process's exposure away before its queue pair.
    since->expect(cause, errc::closed, errc::access_denied);
  } else {
    since->expect(cause, errc::closed);
  }
  CHECK(failure_of(co_await peer.send(bytes_of("unheard"))).code() == cause.code());
}

task<> kill_during_each_activity(bed& t, const role& part) {
  std::vector<task<>> all;
  for (const activity& work : activities) all.push_back(kill_during(t, part, work));
  co_await when_all(std::move(all));
}

task<> expect_still_listening(bed& t, listener& listening) {
  auto [client, server] = co_await when_all(t.dial(listening), listening.accept());
  ends both{must(std::move(client)), must(std::move(server))};
  co_await expect_healthy(both);
}

}  // namespace

URING_CASE("a client that is killed at any stage of its work ends the wait", bed& t) {
  co_await kill_during_each_activity(t, doomed_client);
}

URING_CASE("a server that is killed at any stage of its work ends the wait", bed& t) {
  co_await kill_during_each_activity(t, doomed_server);
}

URING_CASE("a client that is killed before its request is taken does not disturb accept", bed& t) {
  listener listening = t.listen(untimed);
  const std::size_t ids = kernel_objects("cm_id");
  child client(doomed_client, listening.address());
  co_await until(t.loop, [&] { return kernel_objects("cm_id") > ids; });
  client.signal(SIGKILL);
  co_await client.exit_status(t.loop);
  co_await expect_still_listening(t, listening);
}

URING_CASE("a client that is killed in its handshake fails only its own accept", bed& t) {
  for (const bool answered : {false, true}) {
    victim client(t, doomed_client);
    connection_request request = must(co_await client.listening.next_request());
    client.process.signal(SIGSTOP);
    std::optional<started<connection>> accepting;
    if (answered) accepting.emplace(t.loop, request.accept());
    const fault_clock since = client.kill(answered ? "after our answer" : "before our answer");
    co_await client.process.exit_status(t.loop);
    if (!answered) accepting.emplace(t.loop, request.accept());
    since.expect(failure_of(co_await accepting->outcome()), errc::closed);
    co_await expect_still_listening(t, client.listening);
  }
}

URING_CASE("a server that is killed before it answers fails the connect", bed& t) {
  for (const progress stage : {progress::request_sent, progress::request_taken}) {
    victim server(t, doomed_server);
    std::optional<started<connection>> dialing;
    co_await dial_doomed_server(t, server, stage, dialing);
    const fault_clock since = server.kill(
        stage == progress::request_sent ? "before it took our request" : "holding our request");
    since.expect(failure_of(co_await dialing->outcome()), errc::rejected, errc::refused);
  }
}
