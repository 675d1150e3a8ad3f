// Names, paths, ports, users, and what a killed process leaves.
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/shm/shm_bed.hpp"
#include "tests/shm_peer/raw_peer.hpp"
#include "tests/support/child.hpp"
#include "tests/support/process.hpp"

using namespace test;
namespace files = std::filesystem;

namespace {

std::size_t entries_in(const char* folder) {
  return std::distance(files::directory_iterator(folder), files::directory_iterator());
}

std::size_t lines_with(const char* path, const std::string& part) {
  std::ifstream file(path);
  std::size_t count = 0;
  for (std::string line; std::getline(file, line);) count += line.find(part) != std::string::npos;
  return count;
}

// The argument is a digit, for the step after which it is killed, and the address.
const role killed_at_a_step("killed_at_a_step", [](const std::string& argument) {
  uring_reactor loop;
  context owner(loop);
  int steps_left = argument[0] - '0';
  const auto step = [&] {
    if (steps_left-- == 0) raise(SIGKILL);
  };
  const auto body = [&]() -> task<> {
    listener listening = must(owner.listen(argument.substr(1)));
    step();
    started dialing(loop, owner.connect(listening.address()));
    step();
    connection_request request = must(co_await listening.next_request());
    step();
    started accepting(loop, request.accept());
    step();
    connection client = must(co_await dialing.outcome());
    step();
    const connection server = must(co_await accepting.outcome());
    const buffer memory = must(owner.allocate(1 << 20));
    const exposure right = must(co_await client.expose(memory, rights::read));
    step();
  };
  loop.run(body());
});

task<error> connect_error(context& owner, std::string address) {
  co_return failure_of(co_await owner.connect(address));
}

const role short_of_shared_memory("short_of_shared_memory", [](const std::string& address) {
  const rlim_t before = set_soft_limit(RLIMIT_FSIZE, 65536);
  uring_reactor loop;
  context owner(loop);
  const error cause = loop.run(connect_error(owner, address));
  if (cause != errc::resource_limit) throw failure(cause);
  expect_in(cause.message(), "(RLIMIT_FSIZE) of 65536");
  fill(must(owner.allocate(1 << 20)).bytes(), 0);  // It falls back to private memory.
  set_soft_limit(RLIMIT_FSIZE, before);  // A coverage build writes its counts at the exit.
});

const role another_user("another_user", [](const std::string& name) {
  if (setuid(65534) != 0) throw std::runtime_error("this test needs root");
  uring_reactor loop;
  context owner(loop);
  const error cause = loop.run(connect_error(owner, "shm://" + name));
  if (cause != errc::access_denied) throw failure(cause);
  expect_in(cause.message(), "the peer runs as user 0 and we as user 65534");

  // A client that skips its own check is hung up on.
  const raw_peer intruder(name);
  const auto hear = [&]() -> task<> { must(co_await loop.readable(intruder.socket.descriptor())); };
  loop.run(hear());
  if (must(shm::decode(must(intruder.socket.receive())->bytes)).kind != shm::step::wrong_user) {
    throw std::runtime_error("the listener did not refuse another user");
  }
});

// Listens as root, and then serves a client as the user that it has become.
const role dropping_root("dropping_root", [](const std::string& address) {
  uring_reactor loop;
  shm_bed t(loop);
  listener listening = must(t.context.listen(address));
  if (setuid(65534) != 0) throw std::runtime_error("this test needs root");
  const auto serve = [&]() -> task<> {
    ends both = co_await t.connect_to(listening);
    must(co_await both.client.send(bytes_of("hello")));
    expect_in(text_of(must(co_await both.server.recv()).bytes()), "hello");
  };
  loop.run(serve());
});

// The kernel lets a user have only as many descriptors in flight as the sender may have open.
const role crowded_out("crowded_out", [](const std::string&) {
  set_soft_limit(RLIMIT_NOFILE, 128);
  run_on(
      reactor_kind::uring, +[](shm_bed& t) -> task<> {
        shm::listening_socket sink;
        must(sink.open("cordma/" + t.name + "-unread", 1));
        const raw_peer hoarder(t.name + "-unread");
        shm::packet_socket unread = sink.accept();
        const std::array passed{hoarder.files[0].get(), hoarder.files[1].get()};
        result<> sent;
        while (sent) sent = hoarder.socket.send(bytes_of("x"), passed);
        expect_in(sent.error().message(), "ETOOMANYREFS");
        started dialing(t.loop, t.context.connect(t.listening.address()));
        started accepting(t.loop, t.listening.accept());
        must(co_await t.loop.sleep_for(20ms));
        unread = {};
        must(co_await dialing.outcome());
        must(co_await accepting.outcome());
      });
});

}  // namespace

TASK_CASE("a name and a path both work, and a socket file goes with its listener", shm_bed& t) {
  const std::string path = files::temp_directory_path() / t.name;
  listener by_path = must(t.context.listen(" SHM://" + path));
  CHECK(by_path.address() == "shm://" + path);
  for (listener* each : {&t.listening, &by_path}) {
    CHECK(t.context.listen(each->address()).error() == errc::address_in_use);
    ends both = co_await t.connect_to(*each);
    CHECK(both.client.transport() == "shm");
    CHECK(both.client.native_handle().queue_pair == nullptr);
    each->close();
    co_await expect_healthy(both);
    CHECK(failure_of(co_await t.context.connect(each->address())) == errc::refused);
  }
  CHECK_FALSE(files::exists(path));
}

TASK_CASE("a path that cannot be a socket is refused, and a file there is kept", shm_bed& t) {
  const std::string path = files::temp_directory_path() / t.name;
  std::ofstream(path) << "precious";
  CHECK(t.context.listen("shm://" + path).error() == errc::address_in_use);
  CHECK(files::file_size(path) == 8);
  files::remove(path);
  CHECK(mentions(t.context.listen("shm://" + path + "/socket").error(), "folder does not exist"));
  CHECK(mentions(t.context.listen("shm://" + std::string(200, 'n')).error(), "too long"));
  co_return;
}

TASK_CASE("a plain address of this host gets shared memory, by any of its names", shm_bed& t) {
  listener listening = must(t.context.listen("0.0.0.0:0"));
  const std::string port = listening.address().substr(listening.address().rfind(':'));
  for (const std::string& host : {std::string("127.0.0.1"), std::string("localhost")}) {
    const std::string address = host + port;
    auto [client, server] = co_await when_all(t.context.connect(address), listening.accept());
    CHECK(client.value().transport() == "shm");
  }
  for (const char* host : {"0.0.0.0", "127.0.0.1", "[::]"}) {
    CHECK(t.context.listen(host + port).error() == errc::address_in_use);
  }
  listening = must(t.context.listen("127.0.0.1:0"));
  const std::string taken = listening.address().substr(listening.address().rfind(':'));
  CHECK(t.context.listen("0.0.0.0" + taken).error() == errc::address_in_use);
  CHECK(t.context.listen("198.51.100.7:0").error() == errc::unreachable);
}

TASK_CASE("SIGKILL at any step leaves nothing, and the same address works again", shm_bed& t) {
  const std::string name = fresh_name();
  const std::string path = files::temp_directory_path() / name;
  const std::size_t in_dev_shm = entries_in("/dev/shm");
  for (const std::string& address : {"shm://" + name, "shm://" + path}) {
    for (int step = 0; step <= 5; ++step) {
      CAPTURE(step);
      CHECK(child(killed_at_a_step, std::to_string(step) + address).wait() == 128 + SIGKILL);
      CHECK(lines_with("/proc/net/unix", name) == 0);
      listener again = must(t.context.listen(address));
      ends both = co_await t.connect_to(again);
      co_await expect_healthy(both);
    }
  }
  CHECK(entries_in("/dev/shm") == in_dev_shm);
  CHECK_FALSE(files::exists(path));
}

TASK_CASE("connections give back their descriptors and mappings", shm_bed& t) {
  const std::size_t descriptors = open_descriptors();
  for (int cycle = 0; cycle < 200; ++cycle) {
    ends both = co_await t.connect_to(t.listening);
    co_await expect_healthy(both);
  }
  CHECK(open_descriptors() == descriptors);
  must(co_await t.loop.schedule());  // A connection's memory goes at the end of the turn.
  CHECK(lines_with("/proc/self/maps", "cordma-connection") == 0);
}

TASK_CASE("clients that have given up hold no descriptors", shm_bed& t) {
  const std::size_t descriptors = open_descriptors();
  for (int i = 0; i < 20; ++i) {
    REQUIRE(failure_of(co_await t.context.connect(t.listening.address()).timeout(1ms)) ==
            errc::timed_out);
  }
  co_await until(t.loop, [&] { return open_descriptors() <= descriptors + 1; });
  const ends first = co_await t.connect_to(t.listening);
  const ends second = co_await t.connect_to(t.listening);
  CHECK(first.server.peer_address() != second.server.peer_address());
}

TASK_CASE("a listener with no descriptor left turns a client away, and goes on", shm_bed& t) {
  const raw_peer client(t.name);
  started answered(t.loop, t.loop.readable(client.socket.descriptor()));
  std::optional<descriptor_shortage> shortage(0);
  const result<> heard = co_await answered.outcome();
  shortage.reset();
  must(heard);
  const shm::handshake_message answer = must(shm::decode(must(client.socket.receive())->bytes));
  CHECK(text_of(answer.private_data).find("ulimit -n") != std::string::npos);
  ends both = co_await t.connect_to(t.listening);
  co_await expect_healthy(both);
}

TASK_CASE("each descriptor that a connect lacks is a clear error, and leaves nothing", shm_bed& t) {
  const started accepting(t.loop, t.listening.accept());
  for (std::size_t left = 0;; ++left) {
    CAPTURE(left);
    REQUIRE(left < 30);
    const std::size_t descriptors = open_descriptors();
    {
      context fresh(t.loop);
      const descriptor_shortage shortage(left);
      const result<connection> client = co_await fresh.connect(t.listening.address());
      if (client) break;
      CHECK(mentions(client.error(), "ulimit -n"));
    }
    co_await until(t.loop, [&] { return open_descriptors() == descriptors; });
  }
}

TASK_CASE("a client is told why another context could not take it", shm_bed& t) {
  started dialing(t.loop, t.context.connect(t.listening.address()));
  connection_request request = must(co_await t.listening.next_request());
  context other(t.loop);
  std::optional<descriptor_shortage> shortage(0);
  const error cause = failure_of(co_await request.accept(other));
  shortage.reset();
  CHECK(cause == errc::resource_limit);
  CHECK(mentions(failure_of(co_await dialing.outcome()), "ulimit -n"));
}

TASK_CASE("a lack of shared memory is an error at connect, not a signal later", shm_bed& t) {
  child client(short_of_shared_memory, t.listening.address());
  CHECK(co_await client.exit_status(t.loop) == 0);
}

TEST_CASE("a forked child neither reuses nor frees its parent's buffers") {
  uring_reactor loop;
  bed parent(loop);
  const buffer small = parent.allocate_pattern(100, 1);
  buffer large = parent.allocate_pattern(1 << 20, 2);
  const pid_t forked = fork();
  if (forked == 0) {
    uring_reactor own_loop;
    bed own(own_loop);
    const buffer mine = own.allocate_pattern(100, 3);
    large = {};
    _exit(0);
  }
  const buffer later = parent.allocate(100);
  REQUIRE(waitpid(forked, nullptr, 0) == forked);
  CHECK(holds_pattern(small.bytes(), 100, 1));
  CHECK(holds_pattern(large.bytes(), 1 << 20, 2));
  CHECK(is_zero(later.bytes()));
}

TASK_CASE("a handshake waits while its user has too many descriptors in flight", reactor& loop) {
  child crowded(crowded_out, "");
  CHECK(co_await crowded.exit_status(loop) == 0);
}

TEST_SUITE("as_root") {
  TEST_CASE("a listener that has dropped root serves the user that it has become") {
    const std::string path = "/tmp/" + fresh_name();
    CHECK(child(dropping_root, "shm://" + fresh_name()).wait() == 0);
    CHECK(child(dropping_root, "shm://" + path).wait() == 0);
    files::remove(path);
  }
  TASK_CASE("each side refuses another user", shm_bed & t) {
    started accepting(t.loop, t.listening.next_request());
    child stranger(another_user, t.name);
    CHECK(co_await stranger.exit_status(t.loop) == 0);
    CHECK_FALSE(accepting.done());
  }
}
