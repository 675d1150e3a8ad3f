// What the library does to the process around it: signals, descriptors and fork.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

std::vector<std::pair<void*, bool>> signal_settings() {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  std::vector<std::pair<void*, bool>> all;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    all.emplace_back(reinterpret_cast<void*>(action.sa_handler), sigismember(&blocked, number));
  }
  return all;
}

// It tells its peer the id of a child that outlives it.
task<> fork_and_wait(bed& t, connection& peer) {
  const pid_t heir = fork();
  if (heir == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(120);
    for (;;) pause();
  }
  must(co_await peer.send(std::as_bytes(std::span(&heir, 1))));
  must(co_await t.loop.sleep_for(1h));
}

const role forking_peer("forking_peer", [](const std::string& argument) {
  run_as_client(argument.substr(1), fork_and_wait,
                argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
});

}  // namespace

REACTOR_CASE("signals stay as they were, and each descriptor is closed on exec") {
  const auto signals = signal_settings();
  const std::vector<int> descriptors = descriptor_numbers();
  const auto loop = make(kind);
  bed t(*loop);
  const listener door = t.listen();
  ends both = loop->run(t.connect());
  const shared_memory far = loop->run(t.share(both.server, 100'000, rights::read));
  loop->run(expect_healthy(both));
  CHECK(signal_settings() == signals);
  CHECK(open_descriptors() > descriptors.size());
  for (const int fd : descriptor_numbers()) {
    if (std::ranges::count(descriptors, fd) == 0) CHECK((fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0);
  }
}

TEST_SUITE("two_processes") {
  REACTOR_CASE("a forked child's destructors leave all of its parent's alone") {
    auto loop = make(kind);
    auto t = std::make_unique<bed>(*loop);
    listener door = t->listen();
    ends both = loop->run(t->connect());
    ends direct = loop->run(t->connect({.recv_depth = 0}));
    shared_memory far = loop->run(t->share(both.server, 100'000, rights::write));
    buffer near = t->allocate_pattern(8192, 1);
    started posted(*loop, direct.server.recv(near));
    started dialing(*loop, t->dial(door));
    started asking(*loop, door.next_request());
    connection_request request = must(loop->run(asking.outcome()));

    const pid_t forked = fork();
    if (forked == 0) {
      posted.destroy();
      dialing.destroy();
      far = {}, near = {}, request = {}, both = {}, direct = {}, door = {};
      t.reset();
      loop.reset();
      _exit(0);
    }
    int status = -1;
    REQUIRE(waitpid(forked, &status, 0) == forked);
    CHECK(status == 0);

    const auto use_it_all = [&]() -> task<> {
      must(co_await both.client.write(near, far.region));
      CHECK(holds_pattern(far.memory.bytes().first(8192), 8192, 1));
      co_await expect_healthy(both);
      co_await send_patterns(direct.client, 1, 10);
      CHECK(must(co_await posted.outcome()).size == 10);
      const connection accepted = must(co_await request.accept());
      must(co_await dialing.outcome());
      const started accepting(*loop, door.accept());
      must(co_await t->dial(door));
    };
    loop->run(use_it_all());
  }

  TASK_CASE("a killed peer is noticed, though a child that it forked lives on", bed & t) {
    listener door = t.listen({.keepalive = 0ms});
    for (const char* far_reactor : {"u", "a"}) {
      const child victim(forking_peer, far_reactor + door.address());
      connection peer = must(co_await door.accept());
      pid_t heir = 0;
      std::memcpy(&heir, must(co_await peer.recv()).bytes().data(), sizeof heir);
      victim.signal(SIGKILL);
      CHECK(failure_of(co_await peer.recv().timeout(20s)) == errc::closed);
      CHECK(kill(heir, SIGKILL) == 0);
    }
  }
}
