#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

task<> connect_and_read_many_times(bed& t) {
  for (int round = 0; round < 300; ++round) {
    ends both = co_await t.connect();
    const shared_memory far = co_await t.share(both.server, 64, rights::read);
    must(co_await both.client.read(far.memory, far.region));
  }
}

// The status is 20 if a line went anywhere.
const role prints_meanwhile("prints_meanwhile", [](const std::string&) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(fd);
  const std::jthread logger([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      // Not through write(), where TSan would report this intended race for a descriptor.
      if (syscall(SYS_write, STDIN_FILENO, "LOG LINE", 8) > 0) _exit(20);
    }
  });
  run_on(reactor_kind::uring, connect_and_read_many_times);
});

}  // namespace

TEST_CASE("what another thread prints to a closed standard stream reaches nothing of ours") {
  CHECK(child(prints_meanwhile, "").wait() == 0);
}
