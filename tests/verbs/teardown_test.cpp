#include <infiniband/verbs.h>
#include <unistd.h>

#include <array>
#include <deque>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"
#include "tests/verbs/process_state.hpp"

using namespace test;

namespace {

// Each way to end in turn: either side closes, aborts or is destroyed, or the server rejects.
task<> cycle(bed& t, std::size_t count) {
  const connection_options small{
      .max_message_size = 64, .send_depth = 4, .recv_depth = 4, .connect_timeout = 60s};
  listener listening = t.listen(small);
  for (std::size_t number = 0; number < count; ++number) {
    const std::size_t way = number % 7;
    started dialing(t.loop, t.dial(listening, small));
    connection_request request = must(co_await listening.next_request());
    if (way == 6) {
      request.reject();
      REQUIRE(failure_of(co_await dialing.outcome()) == errc::rejected);
      continue;
    }
    connection one = must(co_await request.accept());
    connection other = must(co_await dialing.outcome());
    if (way % 2 == 1) std::swap(one, other);
    co_await send_patterns(one, 1, 64);
    co_await expect_patterns(other, 1, 64);
    if (way / 2 == 0) must(co_await one.close());
    if (way / 2 == 1) one.abort();
    if (way / 2 == 2) one = {};
    REQUIRE(failure_of(co_await other.recv()) == errc::closed);
  }
}

task<> cycle_beside_a_bystander(bed& t) {
  ends bystander = co_await t.connect({.keepalive = 0ms});
  REQUIRE(kernel_objects("qp") == 2);
  const std::string in_use = holdings();
  std::vector<task<>> lanes;
  while (lanes.size() < 8) lanes.push_back(cycle(t, 125));
  co_await when_all(std::move(lanes));
  // An id stays until the peer has answered its disconnection.
  co_await until(t.loop, [] { return kernel_objects("cm_id") == 2; });
  CHECK(holdings() == in_use);
  co_await expect_healthy(bystander);
}

task<> use_two_completion_queues(bed& t) {
  const connection_options deep{.max_message_size = 64, .recv_depth = 3000};
  ends first = co_await t.connect(deep);
  ends second = co_await t.connect(deep);
  REQUIRE(first.server.native_handle().queue_pair->recv_cq !=
          second.server.native_handle().queue_pair->recv_cq);
  for (int round = 0; round < 5; ++round) {
    co_await expect_healthy(first);
    co_await expect_healthy(second);
  }
}

void fail_queue_pair(const connection& peer) {
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  REQUIRE(ibv_modify_qp(peer.native_handle().queue_pair, &failed, IBV_QP_STATE) == 0);
}

}  // namespace

TEST_CASE("1,000 connections come and go, and leave nothing in the kernel") {
  alarm(300);
  // librdmacm keeps the devices open from its first use on.
  run_on(reactor_kind::uring, +[](bed& t) -> task<> { co_await t.connect(); });
  const std::string baseline = holdings();
  run_on(reactor_kind::uring, cycle_beside_a_bystander);
  CHECK(holdings() == baseline);
}

REACTOR_CASE("a context whose two completion queues have both woken it can be destroyed") {
  const std::size_t queues = kernel_objects("cq");
  const auto loop = make(kind);
  {
    bed t(*loop, {.spin = 0us});
    loop->run(use_two_completion_queues(t));
    CHECK(kernel_objects("cq") >= queues + 2);
  }
  CHECK(kernel_objects("cq") == queues);
}

TASK_CASE("a listener can be destroyed by the coroutine that its accept resumes", bed& t) {
  listener listening = t.listen();
  started first(t.loop, t.dial(listening));
  connection_request held = must(co_await listening.next_request());
  started second(t.loop, t.dial(listening));
  ends both;
  both.server = must(co_await listening.accept());
  listening = {};
  both.client = must(co_await second.outcome());
  co_await expect_healthy(both);
  const connection late = must(co_await held.accept());
  must(co_await first.outcome());
}

URING_CASE("many full queue pairs that fail at once overrun no completion queue", bed& t) {
  // Together they flush more entries than the first completion queue holds.
  const connection_options options{.max_message_size = 64, .send_depth = 512, .recv_depth = 4};
  ends bystander = co_await t.connect();
  std::vector<ends> doomed;
  while (doomed.size() < 10) doomed.push_back(co_await t.connect(options));
  for (ends& each : doomed) co_await send_patterns(each.client, options.send_depth, 8);
  must(co_await t.loop.schedule());
  for (const ends& each : doomed) fail_queue_pair(each.client);
  for (ends& each : doomed) {
    const error cause = failure_of(co_await each.client.flush());
    CHECK(cause == errc::device_error);
    CHECK(mentions(cause, "Flushed"));
    CHECK(failure_of(co_await each.client.recv()) == errc::device_error);
  }
  co_await expect_healthy(bystander);
}

URING_CASE("a receive that is posted after its queue pair failed does not wait for ever", bed& t) {
  ends both = co_await t.connect({.recv_depth = 0, .keepalive = 100ms}, {.keepalive = 0ms});
  const buffer into = t.allocate(64);
  fail_queue_pair(both.client);
  CHECK(failure_of(co_await both.client.recv(into)) == errc::device_error);
}

URING_CASE("of 32 clients at once, those that quit half way keep no other out", bed& t) {
  constexpr std::size_t count = 32;
  const connection_options small{.max_message_size = 64, .connect_timeout = 60s};
  listener listening = t.listen(small);
  std::deque<started<connection>> clients;
  std::vector<connection_request> requests;
  for (std::size_t number = 0; number < count; ++number) {
    const std::array name{static_cast<std::byte>(number)};
    connection_options named = small;
    named.private_data = name;
    clients.emplace_back(t.loop, t.dial(listening, named));
  }
  while (requests.size() < count) requests.push_back(must(co_await listening.next_request()));

  const auto answer = [&](connection_request& request) -> task<> {
    const auto number = static_cast<std::size_t>(request.private_data()[0]);
    if (number % 4 == 0) clients[number].destroy();
    started accepting(t.loop, request.accept());
    if (number % 4 == 2) clients[number].destroy();
    result<connection> server = co_await accepting.outcome();
    if (number % 2 == 0) {
      CHECK_MESSAGE(server.error() == errc::closed, number);
      co_return;
    }
    ends both;
    both.client = must(co_await clients[number].outcome());
    both.server = must(std::move(server));
    co_await expect_healthy(both);
  };
  std::vector<task<>> answers;
  for (connection_request& each : requests) answers.push_back(answer(each));
  co_await when_all(std::move(answers));
}
