// What a user meets before any device is involved.
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<error> connect_error(context& owner, std::string address, connection_options options = {}) {
  co_return failure_of(co_await owner.connect(address, options));
}

// On a host that has devices, it hides them from itself.
const role without_device("without_device", [](const std::string&) {
  if (access("/dev/infiniband", F_OK) == 0 &&
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
       mount("none", "/dev/infiniband", "tmpfs", 0, nullptr) != 0)) {
    throw std::runtime_error("cannot hide this host's devices in a user namespace");
  }
  uring_reactor loop;
  context owner(loop);
  for (const error& cause : {loop.run(connect_error(owner, "rdma://127.0.0.1:7471")),
                             loop.run(connect_error(owner, "rdma://localhost:7471")),
                             owner.listen("rdma://0.0.0.0:0").error()}) {
    if (cause != errc::no_device) throw failure(cause);
    expect_in(cause.message(), "rdma link add rxe0 type rxe");
  }
  must(owner.allocate(4096));
});

}  // namespace

TEST_CASE("with no device, rdma:// gives no_device and says how to get one") {
  CHECK(child(without_device, "").wait() == 0);
}

TASK_CASE("a bad address or option names the operation and the cause", reactor& loop) {
  context owner(loop);
  error cause = co_await connect_error(owner, "localhost");
  CHECK(cause == errc::invalid_argument);
  CHECK(mentions(cause, "connect: invalid argument: address \"localhost\": the port is missing"));
  CHECK(mentions(owner.listen("0.0.0.0:99999").error(), "listen: invalid argument"));
  cause = co_await connect_error(owner, "udp://127.0.0.1:1");
  CHECK(mentions(cause, "no transport for udp://; write "));
  cause = co_await connect_error(owner, "127.0.0.1:1", {.send_depth = 0});
  CHECK(mentions(cause, "send_depth"));
  cause = co_await connect_error(owner, "127.0.0.1:1", {.max_message_size = 0});
  CHECK(mentions(cause, "max_message_size"));
  cause = co_await connect_error(owner, "127.0.0.1:1", {.source_address = "eth0"});
  CHECK(mentions(cause, "source_address: eth0 is not an IP address"));
}

TASK_CASE("empty objects fail cleanly", reactor& loop) {
  connection none;
  CHECK(failure_of(co_await none.send(bytes_of("x"))) == errc::invalid_argument);
  CHECK(failure_of(co_await none.recv()) == errc::invalid_argument);
  CHECK(failure_of(co_await listener().accept()) == errc::invalid_argument);
  CHECK(failure_of(co_await connection_request().accept()) == errc::invalid_argument);
  CHECK(none.transport().empty());
  CHECK(must(context(loop).allocate(0)).size() == 0);
}

TASK_CASE("a connect that is dropped during its name look-up leaves nothing behind",
          reactor& loop) {
  context owner(loop);
  started stopped(loop, owner.connect("localhost:1"));
  stopped.request_stop();
  CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
  started(loop, owner.connect("localhost:1")).destroy();
}
