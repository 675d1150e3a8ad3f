// The faults of a shared receive queue.
#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

constexpr std::size_t shared_buffers = 16;
constexpr connection_options sharing{.keepalive = 0ms,
                                     .shared_receive_memory = shared_buffers * 8192};

std::size_t posted_for(const connection& peer) { return stand_in::receives_in(*pair_of(peer).srq); }

task<ends> connect_and_stall(bed& t) {
  ends both = co_await t.connect({}, sharing);
  stand_in::stall_in_messages(pair_of(both.server), true);
  co_await send_patterns(both.client, 1, 1000);
  co_await settle(t.loop);
  co_return both;
}

task<> lose_every_buffer(bed& t) {
  stand_in::set_flush_entries(stand_in::flush_entries::missing);
  ends bystander = co_await t.connect({}, sharing);
  ends delayed = co_await connect_and_stall(t);
  ends stalled = co_await connect_and_stall(t);
  const auto lose_one = [&]() -> task<> {
    ends victim = co_await connect_and_stall(t);
    victim.server.abort();
  };
  co_await lose_one();
  stand_in::stall_in_messages(pair_of(delayed.server), false);
  co_await expect_patterns(delayed.server, 1, 1000);
  co_await settle(t.loop);
  while (posted_for(bystander.server) != 0) co_await lose_one();

  stand_in::fail({.call = "ibv_reg_mr"});
  // A group of buffers comes back only once traffic has used up the posted ones among them.
  for (const fast_clock fast(t.loop); posted_for(bystander.server) != shared_buffers;) {
    co_await expect_healthy(bystander);
    co_await settle(t.loop);
  }
  CHECK(stand_in::so_far().failed_calls == 1);

  // The rest of this message must not land in a buffer that is another's by now.
  stand_in::stall_in_messages(pair_of(stalled.server), false);
  CHECK(mentions(failure_of(co_await stalled.server.recv()), "stalled in the middle of a message"));
  CHECK(failure_of(co_await stalled.client.flush()).code());
  co_await expect_healthy(delayed);
  co_await settle(t.loop);
  CHECK(posted_for(bystander.server) == shared_buffers);
  CHECK(co_await turns_in(t.loop, 350ms) < 5);
}

}  // namespace

TEST_CASE("shared buffers that ended queue pairs took along come back, even if that was all") {
  run_scripted(reactor_kind::uring, lose_every_buffer);
}

SCRIPTED_CASE("a shared buffer comes back at once if its queue pair flushes it") {
  const bool is_stale = each_of(std::array{"prompt", "stale"}) == "stale";
  if (is_stale) stand_in::set_flush_entries(stand_in::flush_entries::stale);
  const ends bystander = co_await t.connect({}, sharing);
  ends victim = co_await connect_and_stall(t);
  CHECK(posted_for(bystander.server) == shared_buffers - 1);
  victim.server.abort();
  CHECK(posted_for(bystander.server) == shared_buffers);
}

SCRIPTED_CASE("a reader that stops while it holds its sender back lets the others go on") {
  ends stopped = co_await t.connect({}, sharing);
  ends other = co_await t.connect({}, sharing);
  co_await expect_healthy(stopped);
  co_await send_patterns(stopped.client, 150, 8192);
  co_await settle(t.loop);
  co_await expect_healthy(other);
  must(co_await stopped.client.flush());
  co_await expect_patterns(stopped.server, 150, 8192);
}

SCRIPTED_CASE("a shared receive queue that fails ends its connections, and the next gets another") {
  const std::string_view cause = each_of(std::array{"IBV_EVENT_SRQ_ERR", "ibv_post_srq_recv"});
  ends own = co_await t.connect();
  ends idle = co_await t.connect({}, sharing);
  ends busy = co_await t.connect({}, sharing);
  co_await send_patterns(idle.client, 1, 10);
  co_await settle(t.loop);
  if (cause == "IBV_EVENT_SRQ_ERR") {
    stand_in::break_down(*pair_of(busy.server).srq);
  } else {
    stand_in::fail({.call = "ibv_post_srq_recv"});
    co_await send_patterns(busy.client, 1, 10);
    co_await expect_patterns(busy.server, 1, 10);
  }
  CHECK(mentions(failure_of(co_await busy.server.recv()), cause));
  co_await expect_patterns(idle.server, 1, 10);
  CHECK(failure_of(co_await idle.server.recv()) == errc::device_error);
  CHECK(live("shared receive queue") == 0);
  co_await expect_healthy(own);
  ends later = co_await t.connect(sharing);
  co_await expect_healthy(later);
}

SCRIPTED_CASE("a removed device takes its shared receive queue along, but no lease") {
  ends both = co_await t.connect(sharing);
  co_await send_patterns(both.client, 2, 20);
  const message lent = must(co_await both.server.recv());
  stand_in::announce_removal();
  CHECK(failure_of(co_await both.client.recv()) == errc::device_removed);
  co_await settle(t.loop);
  CHECK(live("shared receive queue") + live("region") + live("protection domain") == 0);
  CHECK(holds_pattern(lent.bytes(), 20, 0));
  const message unread = must(co_await both.server.recv());
  CHECK(holds_pattern(unread.bytes(), 20, 1));
}

SCRIPTED_CASE("a shared receive queue that cannot be made fails the connect, and says why") {
  const std::string_view call = each_of(std::array{"ibv_reg_mr", "ibv_create_cq", "ibv_create_srq",
                                                   "ibv_post_srq_recv", "rdma_create_qp"});
  const listener listening = t.listen();
  stand_in::fail({.call = std::string(call)});
  CHECK(mentions(failure_of(co_await t.dial(listening, sharing)), call));
  CHECK(live("shared receive queue") + live("region") == 0);
}

SCRIPTED_CASE("a device without shared receive queues says so") {
  stand_in::offer({.max_shared_receives = 0});
  const listener listening = t.listen();
  const error cause = failure_of(co_await t.dial(listening, sharing));
  CHECK(cause == errc::unsupported);
  CHECK(mentions(cause, "leave shared_receive_memory at 0"));
}

SCRIPTED_CASE("a device with a small shared receive queue gets fewer buffers") {
  stand_in::offer({.max_shared_receives = 5});
  ends both = co_await t.connect(sharing);
  CHECK(posted_for(both.server) == 5);
  co_await expect_healthy(both);
}

SCRIPTED_CASE("with shared receives, staging is pinned by the first copy that needs it") {
  const std::string_view first = each_of(std::array{"send", "gather", "write", "atomic"});
  ends both = co_await t.connect(sharing);
  const shared_memory far = co_await t.share(both.server, 1000, rights::write | rights::atomic);
  const std::size_t regions = live("region");
  co_await expect_healthy(both);
  must(co_await both.client.send(bytes_of("")));
  must(co_await both.client.send(far.memory));
  CHECK(live("region") == regions);

  const std::vector<slice> parts(20, far.memory.subslice(0, 50));
  const auto copy = [&]() -> task<error> {
    if (first == "send") co_return failure_of(co_await both.client.send(far.memory.bytes()));
    if (first == "gather") co_return failure_of(co_await both.client.send(parts));
    if (first == "atomic") co_return failure_of(co_await both.client.fetch_add(far.region, 1));
    co_return failure_of(co_await both.client.write(far.memory.bytes(), far.region));
  };
  stand_in::fail({.call = "ibv_reg_mr", .lasts = true});
  CHECK(co_await copy() == errc::resource_limit);
  stand_in::fail({});
  const error later = co_await copy();
  CHECK_FALSE(later.code());
  must(co_await both.client.flush());
  CHECK(live("region") == regions + 1);
}

SCRIPTED_CASE("floods that are never read have a bound together, which ends with them") {
  constexpr std::size_t size = 256 << 10;
  constexpr connection_options pool{
      .max_message_size = size, .recv_depth = 2, .shared_receive_memory = 4 * size};
  const buffer bytes = t.allocate(size);
  const ends keeper = co_await t.connect({}, pool);
  std::vector<ends> flooded;
  const auto flood_another = [&]() -> task<std::size_t> {
    flooded.push_back(co_await t.connect({.max_message_size = size, .recv_depth = 1}, pool));
    std::size_t sent = 0;
    while (co_await flooded.back().client.send(bytes)) ++sent;
    co_return sent;
  };
  std::vector<std::size_t> taken;
  while (taken.size() < 5) taken.push_back(co_await flood_another());
  flooded.clear();
  taken.push_back(co_await flood_another());
  CHECK(taken[0] > 68);
  CHECK(taken[4] < 8);
  CHECK(taken[5] == taken[0]);
}
