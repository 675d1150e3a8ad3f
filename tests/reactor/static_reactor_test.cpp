// exit destroys a static reactor while its run() is under way.
#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<> exit_from_a_task(reactor& loop) {
  must(co_await loop.sleep_for(1ms));
  std::exit(0);
}

const role exits_on_its_static_reactor("exits_on_its_static_reactor", [](const std::string&) {
  static uring_reactor loop;
  loop.run(exit_from_a_task(loop));
});

constinit std::atomic<int> heartbeats = 0;

void wait_for_heartbeats() {
  for (const int first = heartbeats; heartbeats < first + 2;) std::this_thread::yield();
}

// It makes its operations first, so that it does not use the reactor's object once that is gone.
task<> beat(reactor& loop) {
  std::vector<op<void>> pauses;
  while (pauses.size() != 6000) pauses.push_back(loop.sleep_for(10ms));
  for (op<void>& each : pauses) {
    ++heartbeats;
    must(co_await std::move(each));
  }
}

const role exits_beside_its_static_reactor(
    "exits_beside_its_static_reactor", [](const std::string&) {
      std::atexit(wait_for_heartbeats);  // It runs after the reactor's destructor.
      static uring_reactor loop;
      std::thread([] { loop.run(beat(loop)); }).detach();
      wait_for_heartbeats();
    });

}  // namespace

TEST_CASE("a task of a static reactor may call exit") {
  CHECK(child(exits_on_its_static_reactor, "").wait() == 0);
}

TEST_CASE("exit leaves a static reactor to the thread that runs it") {
  CHECK(child(exits_beside_its_static_reactor, "").wait() == 0);
}
