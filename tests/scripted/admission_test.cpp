// How a listener paces its handshakes, and what its waiting accepts cost.
#include <sys/mman.h>

#include <deque>

#include <cordma/coro/core/inner_operation.hpp>
#include <cordma/lib/memory/mapping.hpp>

#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

// These cases count round trips, so that a slow machine cannot fail them.
const connection_options patient{
    .max_message_size = 64, .send_depth = 2, .recv_depth = 2, .connect_timeout = 1h};
constexpr std::chrono::milliseconds round_trip{30};

struct crowd {
  task<> arrive(bed& t, std::size_t count) {
    listening = t.listen(patient);
    stand_in::hold(stage::answers);
    while (clients.size() < count) clients.emplace_back(t.loop, t.dial(listening, patient));
    co_await until(t.loop, [&] { return stand_in::so_far().events_taken == 3 * count; });
  }

  // The loop of the README.
  foreign accept_all() {
    while (auto peer = co_await listening.accept()) admitted.push_back(std::move(*peer));
  }

  listener listening;
  std::deque<started<connection>> clients;
  std::vector<connection> admitted;
};

// Completes the handshakes that have begun, and no later one.
task<> pass_round_trip(reactor& loop) {
  detail::clock::advance(round_trip);
  stand_in::release(stage::answers);
  stand_in::hold(stage::answers);
  co_await settle(loop);
}

}  // namespace

SCRIPTED_CASE("one accept loop admits 300 clients across 30 ms, well within connect_timeout") {
  crowd all;
  co_await all.arrive(t, 300);
  const foreign serving = all.accept_all();
  std::chrono::milliseconds taken{0};
  for (; all.admitted.size() < 300; taken += round_trip) co_await pass_round_trip(t.loop);
  CHECK(taken < connection_options().connect_timeout / 2);
  for (auto& each : all.clients) CHECK((co_await each.outcome()).has_value());
}

SCRIPTED_CASE("handshakes stop with the accepts, and leave the other clients to next_request") {
  crowd all;
  co_await all.arrive(t, 100);
  {
    const foreign serving = all.accept_all();
    while (all.admitted.size() < 5) co_await pass_round_trip(t.loop);
  }
  const std::size_t begun = calls_of("rdma_accept");
  for (int round = 0; round < 5; ++round) co_await pass_round_trip(t.loop);
  CHECK(calls_of("rdma_accept") == begun);
  for (std::size_t left = 100 - begun; left != 0; --left) {
    must(co_await all.listening.next_request()).reject();
  }
}

SCRIPTED_CASE("a cancelled accept starts no handshake") {
  listener listening = t.listen();
  CHECK(failure_of(co_await listening.accept().timeout(1ms)) == errc::timed_out);
  started(t.loop, listening.accept()).destroy();
  const started dialing(t.loop, t.dial(listening));
  co_await until(t.loop, [] { return stand_in::so_far().events_taken >= 3; });
  CHECK(calls_of("rdma_accept") == 0);
}

// Each waiter has pages of its own. A walk along the queue would crash on those in the middle.
SCRIPTED_CASE("starting and serving an accept touches only the ends of the queue") {
  using waiter = detail::inner_operation<connection>;
  constexpr std::size_t count = 12, at_each_end = 4;
  const std::size_t stride = detail::round_up(sizeof(waiter), detail::page_size());
  const detail::mapping pages = must(detail::mapping::anonymous(count * stride));
  listener listening = t.listen();
  std::vector<waiter*> waiters;
  for (std::size_t each = 0; each < count; ++each) {
    waiters.push_back(::new (&pages.bytes()[each * stride]) waiter(detail::callback::nothing()));
    waiters.back()->start(listening.accept());
  }
  const auto middle = pages.bytes().subspan(at_each_end * stride, at_each_end * stride);
  REQUIRE(::mprotect(middle.data(), middle.size(), PROT_NONE) == 0);
  {
    const started another(t.loop, listening.accept());
    const connection client = must(co_await t.dial(listening));
    co_await until(t.loop, [&] { return waiters.front()->is_done(); });
    CHECK(waiters.front()->finish().has_value());
  }
  REQUIRE(::mprotect(middle.data(), middle.size(), PROT_READ | PROT_WRITE) == 0);
  for (waiter* each : waiters) std::destroy_at(each);
}
