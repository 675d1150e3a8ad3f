// Random calls with deadlines and stops, against servers that are stopped and killed. A seed fixes
// the choices, but not what the clock does. CORDMA_TEST_SEEDS says how many to run.
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>

#include "tests/rpc/rpc_bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/dice.hpp"

using namespace test;

namespace {

constexpr std::size_t most_data = 300'000;

// The start of a request. The rest of it, its `in`, its `out` and its reply have patterns of the
// seed.
struct order {
  std::uint64_t seed;
  std::size_t reply_size;
  std::chrono::microseconds delay, patience;
};

task<> carry_out(reactor& loop, buffer_pool& blocks, rpc::request call) {
  order given{};
  std::memcpy(&given, call.bytes().data(), sizeof given);
  const auto rest = call.bytes().subspan(sizeof given);
  if (!holds_pattern(rest, rest.size(), given.seed)) co_return call.fail("CORRUPT request");
  if (given.delay != 0us) must(co_await loop.sleep_for(given.delay));
  if (call.in_size() + call.out_size() != 0) {
    const buffer block = must(co_await blocks.take());
    const slice in = block.subslice(0, call.in_size()), out = block.subslice(0, call.out_size());
    must(co_await call.read(in).timeout(given.patience));
    if (!holds_pattern(in.bytes(), in.size(), given.seed + 1)) co_return call.fail("CORRUPT in");
    fill(out.bytes(), given.seed + 2);
    must(co_await call.write(out).timeout(given.patience));
  }
  const auto bytes = pattern(given.reply_size, given.seed + 3);
  must(co_await call.reply(bytes));
}

// No grace runs out, so that nothing but a death explains a lost connection.
constexpr connection_options patient{.connect_timeout = 30s, .cancel_grace = 1h};

rpc::server open_server(bed& t, buffer_pool& blocks) {
  rpc::server server =
      must(rpc::server::open(t.context, setting("CORDMA_TEST_ADDRESS"),
                             {.connection = patient, .max_calls = 12, .stall_timeout = 1h}));
  server.on("order", [&](rpc::request call) { return carry_out(t.loop, blocks, std::move(call)); });
  return server;
}

const role far_server("rpc_server", [](const std::string& parent) {
  uring_reactor loop;
  bed t(loop);
  buffer_pool blocks = must(buffer_pool::open(t.context, most_data, 4));
  rpc::server server = open_server(t, blocks);
  rpc::client client(t.context, parent);
  const std::string address = server.address();
  const auto announce = [&]() -> task<> { must(co_await client.call("stash", bytes_of(address))); };
  loop.run(announce());
  loop.run(server.run());
});

class random_caller {
 public:
  random_caller(bed& t, std::string address, std::uint64_t seed, std::map<std::string, int>& seen)
      : bed_(t), client_(t.context, address, {.connection = patient}), dice_(seed), seen_(seen) {}

  task<> run(std::size_t calls, std::function<task<>(dice&)> disturb) {
    std::vector<task<>> all;
    while (all.size() < 8) all.push_back(keep_calling(calls));
    all.push_back(disturb(dice_));
    co_await when_all(std::move(all));
    must(co_await client_.close());
  }

  bool may_be_dead = false;

 private:
  std::chrono::microseconds time_up_to(std::size_t most) { return dice_.size_up_to(most) * 1us; }

  // Each half of the memory rests for one call after its own, and must not change meanwhile.
  task<> keep_calling(std::size_t calls) {
    const buffer memory = bed_.allocate(2 * most_data);
    std::array<std::uint64_t, 2> seals{1, 2};
    for (std::size_t half = 0; half < 2; ++half)
      fill(memory.bytes().subspan(half * most_data, most_data), seals[half]);
    for (std::size_t made = 0; made < calls + 2; ++made) {
      const slice half = memory.subslice(made % 2 * most_data, most_data);
      REQUIRE(holds_pattern(half.bytes(), most_data, seals[made % 2]));
      if (made >= calls) continue;
      co_await call_once(half);
      fill(half.bytes(), seals[made % 2] = dice_.word());
    }
  }

  task<> call_once(slice memory) {
    const order given{dice_.word() / 2, dice_.size_up_to(150'000),
                      dice_.one_in(3) ? time_up_to(3000) : 0us,
                      dice_.one_in(8) ? time_up_to(300) : 1h};
    auto request = pattern(dice_.size_up_to(150'000), given.seed);
    const auto head = std::as_bytes(std::span(&given, 1));
    request.insert(request.begin(), head.begin(), head.end());
    const std::size_t in_size = dice_.one_in(2) ? dice_.size_up_to(most_data) : 0;
    const std::size_t out_size = dice_.one_in(2) ? dice_.size_up_to(most_data - in_size) : 0;
    const slice in = memory.subslice(0, in_size), out = memory.subslice(in_size, out_size);
    fill(in.bytes(), given.seed + 1);
    const bool has_timeout = dice_.one_in(4), is_stopped = dice_.one_in(6);
    const std::chrono::microseconds limit = has_timeout ? time_up_to(20'000) : 1h;
    started call(bed_.loop, client_.call("order", request, {in, out}).timeout(limit));
    if (is_stopped) {
      must(co_await bed_.loop.sleep_for(dice_.size_up_to(3000) * 1us));
      call.request_stop();
    }
    const auto answer = co_await call.outcome();
    const error cause = answer.error();
    ++seen_[answer ? "answered" : cause.code().message()];
    if (answer) {
      REQUIRE(holds_pattern(answer->bytes(), given.reply_size, given.seed + 3));
      REQUIRE(answer->written() == out_size);
      REQUIRE(holds_pattern(out.bytes(), out_size, given.seed + 2));
    } else {
      const bool is_explained =
          may_be_dead || (cause == errc::timed_out && has_timeout) ||
          (cause == errc::cancelled && is_stopped) ||
          (cause == errc::call_failed && (given.patience < 1h || has_timeout));
      REQUIRE_MESSAGE((is_explained && cause.message().find("CORRUPT") == std::string::npos &&
                       cause != errc::protocol_error),
                      cause);
    }
    REQUIRE(holds_pattern(in.bytes(), in_size, given.seed + 1));
  }

  bed& bed_;
  rpc::client client_;
  dice dice_;
  std::map<std::string, int>& seen_;
};

std::uint64_t seed_count() {
  const char* const given = std::getenv("CORDMA_TEST_SEEDS");
  return given != nullptr ? std::stoull(given) : 4;
}

task<> run_against_a_process(rpc_bed& t, bool kills) {
  t.serve();
  std::map<std::string, int> seen;
  for (std::uint64_t seed = 1; seed <= seed_count(); ++seed) {
    INFO("seed ", seed);
    alarm(120);
    child server(far_server, t.server.address());
    rpc::request announcement = co_await t.next_request();
    must(co_await announcement.reply());
    random_caller caller(t, text_of(announcement.bytes()), seed, seen);
    const std::function<task<>(dice&)> disturb = [&](dice& chance) -> task<> {
      const int answered_before = seen["answered"];
      co_await until(t.loop, [&] { return seen["answered"] != answered_before; });
      for (int left = 4; left != 0; --left) {
        must(co_await t.loop.sleep_for(chance.size_up_to(2000) * 1us));
        co_await server.stop(t.loop);
        must(co_await t.loop.sleep_for(chance.size_up_to(30'000) * 1us));
        caller.may_be_dead = kills && left == 1;
        server.signal(caller.may_be_dead ? SIGKILL : SIGCONT);
      }
    };
    co_await caller.run(kills ? 8 : 20, disturb);
  }
  CHECK(seen["timed out"] != 0);
}

}  // namespace

TASK_CASE("random calls each get their own reply or a due error", bed& t) {
  buffer_pool blocks = must(buffer_pool::open(t.context, most_data, 4));
  rpc::server server = open_server(t, blocks);
  task_group running(t.loop);
  running.spawn(server.run());
  std::map<std::string, int> seen;
  for (std::uint64_t seed = 1; seed <= seed_count(); ++seed) {
    INFO("seed ", seed);
    alarm(120);
    random_caller caller(t, server.address(), seed, seen);
    const std::function<task<>(dice&)> undisturbed = [](dice&) -> task<> { co_return; };
    co_await caller.run(20, undisturbed);
  }
  must(co_await server.drain());
  for (const char* what : {"answered", "timed out", "cancelled"})
    CHECK_MESSAGE(seen[what] != 0, what);
  CHECK(t.context.stats().connections_failed == 0);
}

TEST_SUITE("two_processes") {
  // The name keeps both from libfabric's shm provider, which neither suits.
  TASK_CASE("random calls survive a server that is stopped, but not killed", rpc_bed & t) {
    co_await run_against_a_process(t, false);
  }

  TASK_CASE("random calls end when their server is killed", rpc_bed & t) {
    co_await run_against_a_process(t, true);
  }
}
