// A fork and a change of user, after which the kernel refuses the descriptors opened before.
#include <unistd.h>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

task<> send_and_read(bed& t) {
  ends both = co_await t.connect();
  must(co_await both.client.send(bytes_of("ping")));
  expect_in(text_of(must(co_await both.server.recv()).bytes()), "ping");
  const shared_memory far = co_await t.share(both.server, 100, rights::read);
  fill(far.memory.bytes(), 1);
  const buffer near = t.allocate(100);
  must(co_await both.client.read(near, far.region));
  if (!holds_pattern(near.bytes(), 100, 1)) throw std::runtime_error("other bytes were read");
}

void expect_change_of_user_in(const error& cause) {
  if (cause != errc::device_error) throw failure(cause);
  expect_in(cause.message(), "change of user");
}

task<> change_user_midway(bed& t) {
  listener earlier = t.listen();
  const ends open = co_await t.connect();
  constexpr uid_t nobody = 65534;
  if (setuid(nobody) != 0) throw std::runtime_error("this case needs root");

  co_await send_and_read(t);
  const started dialing(t.loop, t.dial(earlier));
  expect_change_of_user_in(failure_of(co_await earlier.accept()));
  co_await send_and_read(t);
}

// It skips the leak check, which cannot inspect a process that has changed its user.
const role drops_root("drops_root", [](const std::string&) {
  run_on(reactor_kind::uring, change_user_midway);
  _exit(0);
});

}  // namespace

URING_CASE("a child and a grandchild use the device beside their parent", bed& t) {
  ends both = co_await t.connect();
  const buffer registered = t.allocate(100);
  const auto use_device = [] { run_on(reactor_kind::uring, send_and_read); };
  CHECK(run_forked([&] {
          use_device();
          _exit(run_forked(use_device));
        }) == 0);
  co_await expect_healthy(both);
  co_await send_and_read(t);
}

TEST_CASE("after a change of user new connections work, and an older listener names the cause") {
  CHECK(child(drops_root, "").wait() == 0);
}
