#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include <cordma/asio.hpp>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<> nap(reactor& loop, bool& woke) {
  must(co_await loop.sleep_for(5ms));
  must(co_await loop.schedule());
  woke = true;
}

const role without_uring("without_uring", [](const std::string&) {
  std::array<sock_filter, 4> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  std::string refusal;
  try {
    const uring_reactor refused;
  } catch (const failure& problem) {
    refusal = problem.what();
  }
  expect_in(refusal, "use make_reactor()");
  const auto fallback = make_reactor();
  bool woke = false;
  fallback->run(nap(*fallback, woke));
});

}  // namespace

TEST_CASE("another event loop can drive a uring_reactor through its handle") {
  uring_reactor loop;
  bool woke = false;
  loop.spawn(nap(loop, woke));
  pollfd handle{loop.native_handle(), POLLIN, 0};
  int polls = 0;
  for (; polls < 100; ++polls) {
    if (poll(&handle, 1, -1) == 1) loop.poll();
    if (woke) break;
  }
  CHECK(polls <= 8);
  while (loop.poll() != 0) {
  }
  CHECK(poll(&handle, 1, 0) == 0);
}

TEST_CASE("where io_uring is refused, the error says so and make_reactor falls back") {
  CHECK(child(without_uring, "").wait() == 0);
  CHECK(dynamic_cast<uring_reactor*>(make_reactor().get()) != nullptr);
}
