// The check that no turn sleeps must itself notice a sleep.
#include "tests/support/sleep_check.hpp"

#include <poll.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "tests/support/harness.hpp"

using namespace test;

TASK_CASE("the test support notices each way in which a turn can sleep", reactor& loop) {
  context own(loop);
  const deliberate_block block;
  poll(nullptr, 0, 0);
  CHECK(block.sleeps == 0);
  poll(nullptr, 0, 1);
  std::this_thread::sleep_for(1us);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable().wait_for(lock, 1us);
  must(own.listen("shm://localhost:0"));
  CHECK(block.sleeps == 4);
  co_return;
}
