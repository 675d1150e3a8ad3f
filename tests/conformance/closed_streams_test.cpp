// A program that has closed descriptors 0 to 2, and may still print.
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

// The status is 10 plus the descriptor that the library took, as there is nowhere to say so.
task<> open_each_kind_of_descriptor(bed& t) {
  const listener listening = t.listen();
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 100'000, rights::read);
  const buffer near = t.allocate(100'000);
  must(co_await both.client.read(near, far.region));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) >= 0) _exit(10 + fd);
  }
}

const role has_closed_its_streams("has_closed_its_streams", [](const std::string& reactor_name) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
  run_on(reactor_name == "uring" ? reactor_kind::uring : reactor_kind::asio,
         open_each_kind_of_descriptor);
});

}  // namespace

REACTOR_CASE("closed standard streams stay closed") {
  CHECK(child(has_closed_its_streams, kind == reactor_kind::uring ? "uring" : "asio").wait() == 0);
}
