// read_at, write_at and sync, on io_uring and on threads; writable; and offload.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <future>
#include <thread>

#include <cordma/lib/base/file_descriptor.hpp>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;
using cordma::detail::file_descriptor;

namespace {

file_descriptor scratch_file(int flags = 0) {
  const char* const folder = std::getenv("TEST_TMPDIR");
  file_descriptor made(open(folder != nullptr ? folder : "/tmp", O_TMPFILE | O_RDWR | flags, 0600));
  if (!made) throw std::system_error(errno, std::generic_category(), "a scratch file");
  return made;
}

// A role cannot use doctest's checks.
void insist(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

task<> use_files(reactor& loop) {
  const file_descriptor file = scratch_file();
  const auto bytes = pattern(3'000'001, 1);
  insist(must(co_await loop.write_at(file.get(), bytes, 5)) == bytes.size(), "all is written");
  must(co_await loop.sync(file.get()));
  std::vector<std::byte> into(4'000'000);
  insist(must(co_await loop.read_at(file.get(), into, 5)) == bytes.size(), "it stops at the end");
  insist(holds_pattern(std::span(into).first(bytes.size()), bytes.size(), 1), "the bytes");
  insist(must(co_await loop.read_at(file.get(), into, 1ULL << 40)) == 0, "beyond the end");
  insist(must(co_await loop.read_at(file.get(), {}, 0)) == 0, "nothing");
  insist(failure_of(co_await loop.read_at(file.get(), into, UINT64_MAX)) == errc::invalid_argument,
         "the offset");
  insist(failure_of(co_await loop.sync(-1)) == errc::invalid_argument, "the descriptor");
  const file_descriptor full(open("/dev/full", O_WRONLY));
  insist(failure_of(co_await loop.write_at(full.get(), bytes, 0)) == errc::resource_limit,
         "a full disk");

  // More than the ring, or the pool, takes at once.
  std::ranges::fill(into, std::byte{0});
  std::deque<started<std::size_t>> reads;
  for (std::size_t at = 0; at < 1000'000; at += 1000) {
    reads.emplace_back(loop, loop.read_at(file.get(), std::span(into).subspan(at, 1000), at + 5));
  }
  for (auto& each : reads) insist(must(co_await each.outcome()) == 1000, "a part");
  insist(std::equal(into.begin(), into.begin() + 1000'000, bytes.begin()), "the parts");

  // Whenever one is destroyed, its memory is the caller's again.
  for (int turns = 0; turns < 6; ++turns) {
    started reading(loop, loop.read_at(file.get(), into, 0));
    for (int left = turns; left != 0; --left) must(co_await loop.schedule());
    reading.destroy();
    std::ranges::fill(into, std::byte{0});
    must(co_await loop.sleep_for(2ms));
    insist(is_zero(into), "nothing is touched afterwards");
  }
}

const role without_io_uring("files_without_io_uring", [](const std::string&) {
  uring_reactor loop;  // first, since in some builds even Asio needs a ring
  refuse_system_call(SYS_io_uring_setup);
  loop.run(use_files(loop));
});

}  // namespace

TASK_CASE("files are read and written whole", reactor& loop) {
  CHECK_NOTHROW(co_await use_files(loop));
}

TEST_CASE("so they are where io_uring is refused") {
  CHECK(child(without_io_uring, "").wait() == 0);
}

TASK_CASE("aligned memory suits O_DIRECT, up to the file's end", reactor& loop) {
  context home(loop);
  const file_descriptor file = scratch_file(O_DIRECT);
  const buffer block = must(home.allocate(8192, {.alignment = 4096}));
  fill(block.bytes(), 1);
  CHECK(must(co_await loop.write_at(file.get(), block.bytes(), 0)) == 8192);
  REQUIRE(ftruncate(file.get(), 5000) == 0);
  fill(block.bytes(), 2);
  CHECK(must(co_await loop.read_at(file.get(), block.bytes(), 0)) == 5000);
  CHECK(holds_pattern(block.bytes().first(5000), 5000, 1));
}

TASK_CASE("a read that the kernel keeps waiting ends at its timeout", reactor& loop) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const file_descriptor from(ends[0]), to(ends[1]);
  std::array<std::byte, 1> into{};
  CHECK(failure_of(co_await loop.read_at(from.get(), into, 0).timeout(5ms)) == errc::timed_out);
}

TASK_CASE("writable waits for room", reactor& loop) {
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_NONBLOCK) == 0);
  const file_descriptor from(ends[0]), to(ends[1]);
  must(co_await loop.writable(to.get()));
  std::array<char, 4096> bytes{};
  while (write(to.get(), bytes.data(), bytes.size()) > 0) {
  }
  CHECK(failure_of(co_await loop.writable(to.get()).timeout(5ms)) == errc::timed_out);
  started waiting(loop, loop.writable(to.get()));
  while (read(from.get(), bytes.data(), bytes.size()) > 0) {
  }
  must(co_await waiting.outcome());
  CHECK(failure_of(co_await loop.writable(-1)) == errc::invalid_argument);
}

TASK_CASE("offload runs elsewhere while the reactor goes on", reactor& loop) {
  const auto own = std::this_thread::get_id();
  std::promise<int> given;
  const auto give = [&]() -> task<> {
    must(co_await loop.sleep_for(1ms));
    given.set_value(7);
  };
  const auto wait = [&] { return std::make_unique<int>(given.get_future().get()); };
  const auto [value, nothing] = co_await when_all(loop.offload(wait), give());
  CHECK(*value == 7);
  CHECK(std::this_thread::get_id() == own);
  const auto fail = [] { throw std::runtime_error("from the pool"); };
  CHECK_THROWS_WITH(co_await loop.offload(fail), "from the pool");
}

TASK_CASE("the pool is bounded, and a stop drops none of its work", reactor& loop) {
  std::atomic<unsigned> running = 0, most = 0, finished = 0;
  const auto work = [&] {
    const unsigned now = ++running;
    for (unsigned known = most; known < now && !most.compare_exchange_weak(known, now);) {
    }
    std::this_thread::sleep_for(1ms);
    --running;
    ++finished;
  };
  std::vector<task<>> all;
  while (all.size() < 300) all.push_back(loop.offload(work));
  co_await when_any(std::move(all));
  CHECK(finished == 300);
  CHECK(most <= std::max(16U, std::thread::hardware_concurrency()));
}

REACTOR_CASE("destroying a reactor waits for the work that has begun") {
  std::atomic<bool> has_begun = false, has_ended = false;
  auto loop = make(kind);
  const context home(*loop);
  const auto work = [&] {
    has_begun = true;
    std::this_thread::sleep_for(20ms);
    std::ignore = home.stats();  // This waits for the reactor's strand.
    has_ended = true;
  };
  std::optional<foreign> waiter;
  const auto wait = [&]() -> foreign { co_await loop->offload(work); };
  const auto begin = [&]() -> task<> {
    waiter.emplace(wait());
    co_await until(*loop, [&] { return has_begun.load(); });
  };
  loop->run(begin());
  loop.reset();
  CHECK(has_ended);
}
