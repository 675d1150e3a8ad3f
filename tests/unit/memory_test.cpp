#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <set>

#include <cordma/lib/memory/pool.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

TEST_CASE("a remote_region is three little-endian words") {
  const remote_region region{0x0102030405060708, 0x1112131415161718, 0xa1a2a3a4a5a6a7a8};
  const std::string_view wire(
      "\x08\x07\x06\x05\x04\x03\x02\x01"
      "\x18\x17\x16\x15\x14\x13\x12\x11"
      "\xa8\xa7\xa6\xa5\xa4\xa3\xa2\xa1");
  CHECK(text_of(region.to_bytes()) == wire);
  CHECK(must(remote_region::from_bytes(bytes_of(wire))) == region);
}

TEST_CASE("bytes that are no remote_region are a protocol error") {
  CHECK(remote_region::from_bytes(pattern(23, 0)).error() == errc::protocol_error);
  CHECK(remote_region::from_bytes(pattern(25, 0)).error() == errc::protocol_error);
  CHECK(remote_region::from_bytes(remote_region{~0ULL, 2, 0}.to_bytes()).error() ==
        errc::protocol_error);
}

TEST_CASE("sub-views that are out of range are empty, overflow included") {
  const remote_region region{1000, 100, 7};
  CHECK(region.subregion(10, 90) == remote_region{1010, 90, 7});
  CHECK(region.subregion(10, 91).length == 0);
  CHECK(region.subregion(~0ULL, 2).length == 0);

  uring_reactor loop;
  const buffer memory = must(context(loop).allocate(100));
  CHECK(memory.subslice(10, 90).bytes().data() == memory.bytes().data() + 10);
  CHECK(memory.subslice(10, 91).size() == 0);
  CHECK(memory.subslice(2, SIZE_MAX).size() == 0);
}

TEST_CASE("small pieces share blocks, come zeroed and aligned, and never overlap") {
  const auto memory = std::make_shared<pool>();
  for (int round = 0; round < 2; ++round) {
    std::vector<pool::piece> pieces;
    std::set<const block*> blocks;
    for (std::size_t i = 0; i < 2000; ++i) {
      const pool::piece& added = pieces.emplace_back(must(memory->allocate(100)));
      REQUIRE(is_zero(added.bytes));
      REQUIRE(reinterpret_cast<std::uintptr_t>(added.bytes.data()) % 64 == 0);
      fill(added.bytes, i);
      blocks.insert(added.owner_block.get());
    }
    CHECK(blocks.size() <= 7);
    for (std::size_t i = 0; i < pieces.size(); ++i) REQUIRE(holds_pattern(pieces[i].bytes, 100, i));
  }
}

TEST_CASE("the pool registers a block once, and lets go of all but one when they are empty") {
  struct counted final : registration {
    explicit counted(int& total) : live(++total) {}
    ~counted() override { --live; }
    int& live;
  };
  int live = 0;
  const auto memory = std::make_shared<pool>();
  std::vector<pool::piece> pieces;
  for (int i = 0; i < 15; ++i) {
    pieces.push_back(must(memory->allocate(pool::largest_piece)));
    must(pieces.back().owner_block->find_or_add(
        &live, [&] { return std::unique_ptr<registration>(new counted(live)); }));
  }
  CHECK(live == 4);
  pieces.clear();
  CHECK(live == 1);
}

TEST_CASE("a size that cannot be mapped is a resource limit") {
  CHECK(std::make_shared<pool>()->allocate(SIZE_MAX).error() == errc::resource_limit);
}

TEST_CASE(
    "a freed block keeps its bytes in a forked child, and goes with the last child that has it") {
  constexpr std::size_t size = 1 << 20;
  const std::shared_ptr<arena> buffers = must(arena::shared());
  const auto bytes_in_use = [&] {
    struct stat status{};
    return ::fstat(buffers->descriptor(), &status) == 0 ? status.st_blocks * 512 : -1;
  };
  const auto before = bytes_in_use();
  std::shared_ptr<block> memory = must(block::allocate(size));
  const std::span<std::byte> bytes = memory->bytes();
  fill(bytes, 1);
  std::array<int, 2> freed{};
  REQUIRE(::pipe(freed.data()) == 0);
  const pid_t heir = ::fork();
  char sign = 0;
  if (heir == 0) _exit(::read(freed[0], &sign, 1) == 1 && holds_pattern(bytes, size, 1) ? 0 : 1);
  memory.reset();
  for (int round = 0; round < 20; ++round) {
    const std::shared_ptr<block> later = must(block::allocate(size));
    const pid_t brief = ::fork();
    if (brief == 0) _exit(0);
    ::waitpid(brief, nullptr, 0);
  }
  CHECK(static_cast<std::size_t>(bytes_in_use() - before) == size);
  CHECK(::write(freed[1], &sign, 1) == 1);
  int status = -1;
  ::waitpid(heir, &status, 0);
  CHECK(status == 0);
  for (const int each : freed) ::close(each);
  must(block::allocate(size));
  CHECK(bytes_in_use() == before);
}
