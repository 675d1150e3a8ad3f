// A name with several addresses. A listener that is not asked for clients plays a silent one.
#include "tests/stand_in/script.hpp"
#include "tests/stand_in/stand_in.hpp"
#include "tests/support/bed.hpp"

using namespace test;

namespace {

const connection_options unhurried{.connect_timeout = 1h};

struct two_listeners : bed {
  explicit two_listeners(reactor& given) : bed(given) {}

  listener first = must(context.listen(std::string("rdma://") + stand_in::ipv4_address + ":7471"));
  listener second =
      must(context.listen(std::string("rdma://[") + stand_in::ipv6_address + "]:7471"));
  fast_clock fast{loop};
};

}  // namespace

TASK_CASE("the second address is reached when the first is silent", two_listeners& t) {
  started dialing(t.loop, t.context.connect("rdma://twice.test:7471", unhurried));
  connection_request ignored = must(co_await t.first.next_request());
  ends both;
  both.server = must(co_await t.second.accept());
  both.client = must(co_await dialing.outcome());
  CHECK(both.client.peer_address() == t.second.address());
  co_await expect_healthy(both);
  CHECK(failure_of(co_await ignored.accept()) == errc::closed);
}

TASK_CASE("a first address that is only slow still wins", two_listeners& t) {
  started dialing(t.loop, t.context.connect("rdma://twice.test:7471", unhurried));
  connection_request late = must(co_await t.first.next_request());
  const connection_request ignored = must(co_await t.second.next_request());
  ends both;
  both.server = must(co_await late.accept());
  both.client = must(co_await dialing.outcome());
  CHECK(both.client.peer_address() == t.first.address());
  co_await expect_healthy(both);
}

TASK_CASE("a second address that refuses does not end the wait for the first", two_listeners& t) {
  t.second.close();
  started dialing(t.loop, t.context.connect("rdma://twice.test:7471", unhurried));
  connection_request late = must(co_await t.first.next_request());
  must(co_await t.loop.sleep_for(3s));  // By now the second has been tried.
  CHECK_FALSE(dialing.done());
  const connection server = must(co_await late.accept());
  CHECK(must(co_await dialing.outcome()).peer_address() == t.first.address());
}

TASK_CASE("a timeout names each silent address", two_listeners& t) {
  started dialing(t.loop, t.context.connect("rdma://twice.test:7471", unhurried));
  const connection_request ignored = must(co_await t.second.next_request());
  detail::clock::advance(unhurried.connect_timeout);
  const error cause = failure_of(co_await dialing.outcome());
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, t.first.address() + ": no answer"));
  CHECK(mentions(cause, t.second.address() + ": no answer"));
}

TASK_CASE("many silent addresses hold only a few queue pairs at a time", two_listeners& t) {
  started dialing(t.loop, t.context.connect("rdma://many.test:7471", unhurried));
  connection_request last = must(co_await t.second.next_request());
  CHECK(stand_in::live_objects().at("queue pair") == 8);
  const connection server = must(co_await last.accept());
  CHECK(must(co_await dialing.outcome()).peer_address() == t.second.address());
}
