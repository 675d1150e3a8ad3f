#include "tests/support/bed.hpp"

using namespace test;

TASK_CASE("shared_receive_memory is checked, and then works on any transport", bed& t) {
  const std::string address = setting("CORDMA_TEST_ADDRESS");
  const error unposted =
      t.context.listen(address, {.recv_depth = 0, .shared_receive_memory = 1 << 20}).error();
  CHECK(unposted == errc::invalid_argument);
  CHECK(mentions(unposted, "with recv_depth 0"));
  const error small = t.context.listen(address, {.shared_receive_memory = 1024}).error();
  CHECK(small == errc::invalid_argument);
  CHECK(mentions(small, "give at least 32768"));
  ends both = co_await t.connect({.shared_receive_memory = 32768});
  co_await when_all(
      tasks(send_patterns(both.client, 50, 8192), expect_patterns(both.server, 50, 8192)));
}
