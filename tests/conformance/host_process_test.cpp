// What the library does to the process around it: signals, descriptors and fork.
#include <algorithm>
#include <barrier>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

// Which signals are blocked, ignored and caught.
std::string signal_settings() {
  std::ifstream status("/proc/thread-self/status");
  std::string found;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("SigBlk") || line.starts_with("SigIgn") || line.starts_with("SigCgt")) {
      found += line;
    }
  }
  expect_in(found, "SigCgt");
  return found;
}

std::vector<int> inheritable_descriptors() {
  std::vector<int> all = descriptor_numbers();
  std::erase_if(all, [](int fd) { return (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0; });
  return all;
}

// In a process of its own, since libibverbs starts only once.
const role good_citizen("good_citizen", [](const std::string&) {
  std::thread([] {}).join();  // With the first thread, glibc takes a signal of its own.
  const std::string signals = signal_settings();
  const std::vector<int> inheritable = inheritable_descriptors();
  for (const reactor_kind kind : {reactor_kind::uring, reactor_kind::asio}) {
    const auto loop = make(kind);
    bed t(*loop);
    const listener listening = t.listen();
    ends both = loop->run(t.connect());
    const shared_memory far = loop->run(t.share(both.server, 100'000, rights::read));
    expect_in(signal_settings(), signals);
    // A libfabric provider opens descriptors of its own, in its own way.
    if (inheritable_descriptors() != inheritable && !both.client.transport().starts_with("ofi+")) {
      throw std::runtime_error("a descriptor is not close-on-exec");
    }
  }
});

pid_t fork_idle_child() {
  const pid_t forked = fork();
  if (forked < 0) throw std::runtime_error("cannot fork");
  if (forked != 0) return forked;
  std::signal(SIGALRM, SIG_DFL);
  alarm(120);
  for (;;) pause();
}

// It tells its peer the id of a child that outlives it.
task<> fork_and_wait(bed& t, connection& peer) {
  const pid_t heir = fork_idle_child();
  must(co_await peer.send(std::as_bytes(std::span(&heir, 1))));
  must(co_await t.loop.sleep_for(1h));
}

const role forking_peer("forking_peer", [](const std::string& argument) {
  run_as_client(argument.substr(1), fork_and_wait,
                argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
});

}  // namespace

TEST_CASE("signals stay as they were, and every descriptor is close-on-exec") {
  CHECK(child(good_citizen, "").wait() == 0);
}

TEST_SUITE("two_processes") {
  REACTOR_CASE("a forked child's destructors leave all of its parent's alone") {
    auto loop = make(kind);
    auto t = std::make_unique<bed>(*loop);
    listener listening = t->listen();
    ends both = loop->run(t->connect());
    ends direct = loop->run(t->connect({.recv_depth = 0}));
    shared_memory far = loop->run(t->share(both.server, 100'000, rights::write));
    buffer near = t->allocate_pattern(8192, 1);
    started posted(*loop, direct.server.recv(near));
    started dialing(*loop, t->dial(listening, {.connect_timeout = 1h}));
    started asking(*loop, listening.next_request());
    connection_request request = must(loop->run(asking.outcome()));

    const auto destroy_the_parts = [&] {
      posted.destroy();
      dialing.destroy();
      far = {}, near = {}, request = {}, both = {}, direct = {}, listening = {};
      t.reset();
    };
    CHECK(run_forked([&] { destroy_the_parts(), loop.reset(); }) == 0);

    const auto use_it_all = [&]() -> task<> {
      CHECK(run_forked(destroy_the_parts) == 0);  // from inside a coroutine too
      must(co_await both.client.write(near, far.region));
      CHECK(holds_pattern(far.memory.bytes().first(8192), 8192, 1));
      co_await expect_healthy(both);
      co_await send_patterns(direct.client, 1, 10);
      CHECK(must(co_await posted.outcome()).size == 10);
      const connection accepted = must(co_await request.accept());
      must(co_await dialing.outcome());
      const started accepting(*loop, listening.accept());
      must(co_await t->dial(listening));
    };
    loop->run(use_it_all());
  }

  REACTOR_CASE("a forked child is told that its parent's reactor is not for it") {
    const auto loop = make(kind);
    bed t(*loop);
    ends both = loop->run(t.connect());
    pid_t forked = -1;
    const auto fork_in_a_task = [&]() -> task<> {
      co_await send_patterns(both.client, 1, 10);
      forked = fork();
      if (forked != 0) co_return;
      const error sending = failure_of(co_await both.client.send(bytes_of("from the child")));
      const error listen_error = t.context.listen(setting("CORDMA_TEST_ADDRESS")).error();
      if (sending != errc::invalid_argument || listen_error != errc::invalid_argument) _exit(1);
    };
    try {
      loop->run(fork_in_a_task());
    } catch (const failure& refusal) {
      both = {};
      if (forked == 0) _exit(mentions(refusal.cause(), "before a fork") ? 0 : 2);
    }
    if (forked == 0) _exit(3);
    CHECK(wait_for_exit(forked) == 0);
    loop->run(expect_patterns(both.server, 1, 10));
    loop->run(expect_healthy(both));
  }

  REACTOR_CASE("a forked child can destroy what belongs to a reactor on another thread") {
    auto loop = make(kind);
    auto group = std::make_unique<task_group>(*loop);
    auto never = std::make_unique<event>(*loop);
    started waiting(*loop, never->wait());
    std::barrier meeting(2);
    const auto stay_in_a_turn = [&]() -> task<> {
      meeting.arrive_and_wait();
      meeting.arrive_and_wait();
      co_return;
    };
    const std::jthread runner([&] { loop->run(stay_in_a_turn()); });
    meeting.arrive_and_wait();
    CHECK(run_forked([&] { waiting.destroy(), never.reset(), group.reset(); }) == 0);
    meeting.arrive_and_wait();
  }

  TASK_CASE("a forked child does not keep a listener's address", bed & t) {
    listener listening = t.listen();
    const std::string address = listening.address();
    const pid_t heir = fork_idle_child();
    listening = {};
    // The child gives up its copies as soon as it runs.
    co_await until(t.loop, [&] { return t.context.listen(address).has_value(); });
    CHECK(failure_of(co_await t.context.connect(address)) == errc::refused);
    kill(heir, SIGKILL);
    CHECK(wait_for_exit(heir) == 128 + SIGKILL);
  }

  TASK_CASE("a grandchild keeps the descriptors that its parent opened", bed & t) {
    const ends both = co_await t.connect();
    const std::vector<int> numbers = descriptor_numbers();
    const auto write_to_each = [&] {
      for (const int fd : numbers) {
        if (write(fd, "", 0) != 0) throw std::runtime_error("a descriptor was replaced");
      }
    };
    CHECK(run_forked([&] {
            const int sink = open("/dev/null", O_WRONLY);
            for (const int fd : numbers) dup2(sink, fd);
            _exit(run_forked(write_to_each));
          }) == 0);
  }

  TASK_CASE("a killed peer is noticed, though a child that it forked lives on", bed & t) {
    listener listening = t.listen({.keepalive = 0ms});
    for (const char* far_reactor : {"u", "a"}) {
      const child victim(forking_peer, far_reactor + listening.address());
      connection peer = must(co_await listening.accept());
      pid_t heir = 0;
      std::memcpy(&heir, must(co_await peer.recv()).bytes().data(), sizeof heir);
      victim.signal(SIGKILL);
      CHECK(failure_of(co_await peer.recv().timeout(20s)) == as_reported(peer, errc::closed));
      CHECK(kill(heir, SIGKILL) == 0);
    }
  }
}
