#include <infiniband/verbs.h>
#include <unistd.h>

#include <cordma/lib/base/file_descriptor.hpp>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/verbs/process_state.hpp"

using namespace test;

namespace {

constexpr rlim_t small_descriptor_limit = 64;

// Takes all descriptors but so many.
std::vector<detail::file_descriptor> hoard_all_but(std::size_t spare) {
  std::vector<detail::file_descriptor> taken;
  while (detail::file_descriptor one{dup(STDERR_FILENO)}) taken.push_back(std::move(one));
  taken.resize(taken.size() - spare);
  return taken;
}

// Each of these takes one step with few descriptors left, and gives its error, if any.
using starved_step = task<error> (*)(bed&, std::size_t spare, std::string peer);

task<error> starved_listen(bed& t, std::size_t spare, std::string) {
  const auto hoard = hoard_all_but(spare);
  co_return t.context.listen(setting("CORDMA_TEST_ADDRESS")).error();
}

task<error> starved_connect(bed& t, std::size_t spare, std::string peer) {
  const auto hoard = hoard_all_but(spare);
  co_return failure_of(co_await t.context.connect(peer));
}

// With librdmacm open, the search of this host's addresses is the first to need a descriptor.
task<error> starved_later_connect(bed& t, std::size_t spare, std::string peer) {
  const listener opened_already = t.listen();
  co_return co_await starved_connect(t, spare, std::move(peer));
}

task<error> starved_accept(bed& t, std::size_t spare, std::string) {
  bed client(t.loop);
  listener listening = t.listen();
  started dialing(t.loop, client.dial(listening));
  connection_request request = must(co_await listening.next_request());
  const auto hoard = hoard_all_but(spare);
  const result<connection> accepted = co_await request.accept();
  const result<connection> dialed = co_await dialing.outcome();
  if (!accepted) expect_in(dialed.error().message(), "`ulimit -n`");
  co_return accepted.error();
}

task<> expect_recovery(bed& t) {
  ends both = co_await t.connect();
  must(co_await both.client.send(bytes_of("recovered")));
  expect_in(text_of(must(co_await both.server.recv()).bytes()), "recovered");
}

// Each count gets a process of its own, since libibverbs and librdmacm start only once.
void starve_at_each_count(starved_step step, const std::string& peer) {
  constexpr int had_enough = 2;
  set_soft_limit(RLIMIT_NOFILE, small_descriptor_limit);
  for (std::size_t spare = 0;; ++spare) {
    const int status = run_forked([&] {
      uring_reactor loop;
      bed t(loop);
      const error cause = loop.run(step(t, spare, peer));
      if (!cause.code()) _exit(had_enough);
      if (cause != errc::resource_limit) throw failure(cause);
      expect_in(cause.message(), "(RLIMIT_NOFILE) is 64; raise it with `ulimit -n`");
      loop.run(expect_recovery(t));
    });
    if (status == had_enough && spare > 0) return;
    if (status != 0) throw std::runtime_error("with " + std::to_string(spare) + " to spare");
  }
}

const role starving("starving", [](const std::string& peer) {
  starve_at_each_count(starved_listen, peer);
  // Loading the providers is slow, and the others would only repeat it.
  ibv_free_device_list(ibv_get_device_list(nullptr));
  for (const starved_step step : {starved_connect, starved_later_connect, starved_accept}) {
    starve_at_each_count(step, peer);
  }
});

task<> accept_for_ever(listener& listening) {
  while (const auto client = co_await listening.accept()) {
  }
}

task<> meet_a_crowd(bed& t) {
  constexpr std::size_t count = 2 * small_descriptor_limit;
  const connection_options small{.max_message_size = 64,
                                 .send_depth = 4,
                                 .recv_depth = 4,
                                 .connect_timeout = 60s,
                                 .keepalive = 0ms};
  listener listening = t.listen(small);
  std::vector<ends> all(count);
  const auto call = [&](std::size_t number) -> task<> {
    connection& peer = all[number].client = must(co_await t.dial(listening, small));
    const std::string greeting = "I am " + std::to_string(number) + ".";
    must(co_await peer.send(bytes_of(greeting)));
    expect_in(text_of(must(co_await peer.recv()).bytes()), greeting);
  };
  const auto echo = [&](std::size_t number) -> task<> {
    connection& peer = all[number].server = must(co_await listening.accept());
    const message greeting = must(co_await peer.recv());
    must(co_await peer.send(greeting.bytes()));
  };
  std::vector<task<>> crowd;
  for (std::size_t number = 0; number < count; ++number) {
    crowd.push_back(call(number));
    crowd.push_back(echo(number));
  }
  co_await when_all(std::move(crowd));
}

const role crowded("crowded", [](const std::string&) {
  set_soft_limit(RLIMIT_NOFILE, small_descriptor_limit);
  run_on(reactor_kind::uring, meet_a_crowd);
});

}  // namespace

TEST_CASE("listen, connect and accept name the descriptor limit at every count, and recover") {
  alarm(180);
  uring_reactor loop;
  bed t(loop);
  listener listening = must(t.context.listen("rdma://0.0.0.0:0"));
  loop.spawn(accept_for_ever(listening));
  CHECK(loop.run(child(starving, listening.address()).exit_status(loop)) == 0);
}

TEST_CASE("a burst of 128 clients, with their servers, fits in 64 descriptors") {
  CHECK(child(crowded, "").wait() == 0);
}
