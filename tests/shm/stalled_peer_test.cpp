// A peer that is stopped delays only its own connection, and touches nothing that was taken back.
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <deque>

#include "tests/shm/shm_bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

constexpr std::size_t large = 1 << 20;

// The argument is 'r' to read, 'w' to write or 'a' to add, and the address. It is inside an access
// nearly all the time, and succeeds if one is refused in the end.
const role endless_initiator("endless_initiator", [](const std::string& argument) {
  static char verb = 0;
  verb = argument[0];
  run_as_client(argument.substr(1), [](bed& t, connection& peer) -> task<> {
    const remote_region region = co_await next_region(peer);
    const buffer own = t.allocate_pattern(large, 1);
    must(co_await peer.send(bytes_of("begun")));
    must(co_await t.loop.schedule());
    for (error cause; !cause.code();) {
      if (verb == 'r') cause = failure_of(co_await peer.read(own, region));
      if (verb == 'w') cause = failure_of(co_await peer.write(own, region));
      if (verb == 'a') cause = failure_of(co_await peer.fetch_add(region, 1));
      // The owner fills its memory with this byte once it has taken it back.
      if (!cause.code() && verb == 'r' && own.bytes().back() == std::byte{0xee}) {
        throw std::runtime_error("a read gave what was stored after the revocation");
      }
    }
  });
});

// Exposes memory of its own, on which only its reactor can carry atomics out, and echoes.
const role echoing_owner("echoing_owner", [](const std::string& address) {
  run_as_client(address, [](bed& t, connection& peer) -> task<> {
    std::array<std::uint64_t, 1> counter{};
    const buffer memory =
        must(t.context.register_memory(std::as_writable_bytes(std::span(counter))));
    const exposure right = must(co_await peer.expose(memory, rights::atomic));
    co_await advertise(peer, right);
    while (const auto next = co_await peer.recv()) must(co_await peer.send(next->bytes()));
  });
});

enum class way { revoke, exposure, buffer, abort, close };

task<> take_memory_back(shm_bed& t, char verb, bool is_allocated, way how) {
  std::vector<std::byte> own(large);
  buffer memory = is_allocated ? t.allocate(large) : must(t.context.register_memory(own));
  const std::span<std::byte> bytes = memory.bytes();
  child initiator(endless_initiator, verb + t.listening.address());
  connection peer = must(co_await t.listening.accept());
  exposure right =
      must(co_await peer.expose(memory, rights::read | rights::write | rights::atomic));
  co_await advertise(peer, right);
  must(co_await peer.recv());
  if (verb != 'r') co_await until(t.loop, [&] { return !is_zero(bytes.first(8)); });
  co_await initiator.stop(t.loop);

  if (how == way::revoke) must(co_await right.revoke());
  if (how == way::exposure) right = {};
  if (how == way::buffer) memory = {};
  if (how == way::abort) peer.abort();
  if (how == way::close) must(co_await peer.close());
  std::ranges::fill(bytes, std::byte{0xee});
  initiator.signal(SIGCONT);
  CHECK(co_await initiator.exit_status(t.loop) == 0);
  CHECK(std::ranges::count(bytes, std::byte{0xee}) == large);
}

}  // namespace

TASK_CASE("memory is taken back from a stopped peer at once, and for good", shm_bed& t) {
  for (const char verb : {'r', 'w', 'a'}) {
    for (const way how : {way::revoke, way::exposure, way::buffer, way::abort, way::close}) {
      CAPTURE(verb);
      CAPTURE(how);
      if (how != way::buffer) co_await take_memory_back(t, verb, true, how);
      if (verb != 'a') co_await take_memory_back(t, verb, false, how);
    }
  }
}

TASK_CASE("an operation that a stopped peer must carry out ends when cancelled", shm_bed& t) {
  child owner(echoing_owner, t.listening.address());
  connection peer = must(co_await t.listening.accept());
  const remote_region region = co_await next_region(peer);
  for (const std::uint64_t round : {0, 1}) {
    co_await owner.stop(t.loop);
    if (round == 0) {
      const error cause = failure_of(co_await peer.fetch_add(region, 1).timeout(1ms));
      CHECK(cause == errc::timed_out);
      CHECK(mentions(cause, "may have been carried out"));
    } else {
      started(t.loop, peer.fetch_add(region, 1)).destroy();
    }
    CHECK(failure_of(co_await peer.fetch_add(region, 100).timeout(1ms)) == errc::timed_out);
    owner.signal(SIGCONT);
    CHECK(must(co_await peer.fetch_add(region, 0)) == round + 1);
    co_await send_patterns(peer, 1, 10);
    co_await expect_patterns(peer, 1, 10);
  }
}

TASK_CASE("flush fails if the peer was killed before the send or the write", shm_bed& t) {
  for (const bool writes : {false, true}) {
    child target(frozen_target, t.listening.address());
    connection peer = must(co_await t.listening.accept());
    const remote_region region = co_await next_region(peer);
    must(co_await peer.write(bytes_of("early"), region));
    must(co_await peer.flush());
    must(co_await t.loop.schedule());  // for a whole turn, in which it cannot hear of the death
    target.signal(SIGKILL);
    target.wait();
    if (writes) must(co_await peer.write(bytes_of("late"), region));
    if (!writes) must(co_await peer.send(bytes_of("late")));
    const error cause = failure_of(co_await peer.flush());
    CHECK(cause == errc::closed);
    CHECK(mentions(cause, "the peer's process ended"));
  }
}

TASK_CASE("messages that were still being packed when the peer failed count as lost", shm_bed& t) {
  uring_reactor far_loop;
  context far(far_loop);
  started dialing(far_loop, far.connect(t.listening.address()));
  started accepting(t.loop, t.listening.accept());
  co_await until(t.loop, [&] { return far_loop.poll(), dialing.done() && accepting.done(); });
  connection sender = must(co_await accepting.outcome());
  connection reader;
  const auto take_over = [&]() -> task<> { reader = must(co_await dialing.outcome()); };
  far_loop.spawn(take_over());
  while (!reader.is_open()) far_loop.poll();

  // All in one turn of the sender's.
  for (int each = 0; each < 3; ++each) must(co_await sender.send(bytes_of("short")));
  const buffer into = t.allocate(8);
  started forbidden(far_loop, reader.read(into, {0, 8, 5}));
  std::deque<started<message>> receives;
  while (receives.size() < 3) receives.emplace_back(far_loop, reader.recv());
  while (!receives.back().done()) far_loop.poll();
  CHECK(reader.stats().messages_received == 1);
  CHECK(failure_of(co_await sender.flush()) == errc::access_denied);
}
