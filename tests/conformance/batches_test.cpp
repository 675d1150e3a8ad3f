// Batches that are cut short, or fail.
#include "tests/support/bed.hpp"

using namespace test;

namespace {

std::string place_of(std::size_t index, const remote_region& remote) {
  return "at index " + std::to_string(index) + " of the batch, with key " +
         std::to_string(remote.key) + " ";
}

}  // namespace

TASK_CASE("cancelling a batch withdraws what is not posted, and the connection lives", bed& t) {
  constexpr std::size_t count = 200'000;  // more than shared memory moves in a few turns
  for (const bool writes : {true, false}) {
    ends both = co_await t.connect({.send_depth = 8, .cancel_grace = 1h});
    const shared_memory far = co_await t.share(both.server, 2048, rights::read | rights::write);
    const buffer near = t.allocate(2048);
    const std::span<std::byte> source = (writes ? near : far.memory).bytes();
    const std::span<std::byte> target = (writes ? far.memory : near).bytes();
    std::ranges::fill(source, std::byte{1});
    std::vector<transfer> batch(count, {near.subslice(0, 1024), far.region});
    batch.back() = {near.subslice(1024, 1024), far.region.subregion(1024, 1024)};

    op<void> work = both.client.read(batch);
    if (writes && is_iwarp(both.client)) work = both.client.write(batch);
    if (writes && !is_iwarp(both.client)) work = both.client.write(batch).with_immediate(7);
    started moving(t.loop, std::move(work));
    started behind(t.loop, both.client.send(bytes_of("behind")));
    moving.request_stop();
    const error cause = failure_of(co_await moving.outcome());
    CHECK(cause == errc::cancelled);
    CHECK(mentions(cause, "of the batch, with key " + std::to_string(far.region.key)));
    must(co_await behind.outcome());
    CHECK(text_of(must(co_await both.server.recv()).bytes()) == "behind");
    // The others had not sent even the first transfer.
    CHECK((target.front() == std::byte{1}) ==
          (both.client.transport() == "rdma" || both.client.transport() == "shm"));
    CHECK(is_zero(target.last(1024)));

    const auto soon = detail::clock::now() + 2ms;
    CHECK(failure_of(co_await both.client.write(batch).deadline(soon)) == errc::timed_out);
    co_await expect_healthy(both);
    must(co_await both.client.close());
  }
}

TASK_CASE("an error in a batch names the index and the key", bed& t) {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 64, rights::write);
  const shared_memory forbidden = co_await t.share(both.server, 64, rights::read);
  const buffer near = t.allocate(64);
  std::vector<transfer> batch(9, {near, far.region});

  batch[3].remote.length = 63;
  const error refusal = failure_of(co_await both.client.write(batch));
  CHECK(refusal == errc::invalid_argument);
  CHECK(mentions(refusal, place_of(3, far.region)));

  batch[3].remote.length = 64;
  batch[5].remote = forbidden.region;
  const error denial = failure_of(co_await both.client.write(batch));
  CHECK(denial == as_reported(both.client, errc::access_denied));
  // On iWARP those before it are not confirmed either.
  CHECK(mentions(denial,
                 is_iwarp(both.client) ? place_of(0, far.region) : place_of(5, forbidden.region)));
}
