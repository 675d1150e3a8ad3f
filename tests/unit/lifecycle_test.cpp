// The parts that connections, channels and meshes share, with no reactor.
#include <string>

#include <cordma/lib/base/timer.hpp>
#include <cordma/lib/flow/lifecycle.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

struct named_timer {
  void ring() { *log += name; }

  std::string* log;
  char name;
  detail::timer alarm{detail::callback::to<&named_timer::ring>(this)};
};

}  // namespace

TEST_CASE("a lifecycle only advances, and keeps its first cause") {
  detail::lifecycle life;
  life.open();
  CHECK(life.begin_closing(errc::closed));
  CHECK_FALSE(life.begin_closing(errc::cancelled));
  CHECK(life.end(errc::timed_out));
  CHECK_FALSE(life.end(errc::peer_lost));
  CHECK_FALSE(life.begin_closing(errc::cancelled));
  CHECK(life.has_ended());
  CHECK(life.cause() == errc::timed_out);
  CHECK(life.refusal() == errc::closed);
}

TEST_CASE("a refused send is lost, unless this side had closed") {
  for (const bool closes_first : {false, true}) {
    detail::lifecycle life;
    life.open();
    if (closes_first) life.begin_closing(errc::closed);
    life.end(errc::peer_lost);
    CHECK_FALSE(life.loss().code());
    CHECK(life.refuse_send() == (closes_first ? errc::closed : errc::peer_lost));
    CHECK((life.loss() == errc::peer_lost) == !closes_first);
  }
}

TEST_CASE("timers fire in order, whether they were sorted or cancelled meanwhile") {
  const detail::time_point start{1h};
  std::string log;
  detail::timer_queue timers;
  named_timer a{&log, 'a'}, b{&log, 'b'}, c{&log, 'c'}, sorted{&log, 'x'}, unsorted{&log, 'y'};
  timers.set(c.alarm, start + 3s);
  timers.set(sorted.alarm, start);
  CHECK((timers.next_deadline() == start));
  timers.set(unsorted.alarm, start);
  timers.set(a.alarm, start + 1s);
  timers.set_delay(b.alarm, 2s);
  sorted.alarm.cancel();
  unsorted.alarm.cancel();
  timers.start_delays(start);
  timers.fire(start + 999ms);
  CHECK(log.empty());
  timers.fire(start + 2s);
  CHECK(log == "ab");
  CHECK((timers.next_deadline() == start + 3s));
  timers.fire(start + 1h);
  CHECK(log == "abc");
  CHECK((timers.next_deadline() == detail::never));
}

TEST_CASE("a delay too long to represent never ends") {
  std::string log;
  detail::timer_queue timers;
  named_timer late{&log, 'a'};
  timers.set_delay(late.alarm, std::chrono::nanoseconds::max());
  timers.start_delays(detail::time_point{1h});
  CHECK((timers.next_deadline() == detail::never));
}
