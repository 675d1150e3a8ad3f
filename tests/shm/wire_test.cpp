// Version 2 of the shared-memory protocol. The test plays the client with numbers that are written
// out, and with none of the library's structs, so that any change to those shows here.
#include <sys/stat.h>

#include <array>
#include <cstring>

#include <cordma/lib/memory/memory_file.hpp>
#include <cordma/lib/transport/shm/handshake_message.hpp>
#include <cordma/lib/transport/shm/socket.hpp>

#include "tests/shm/shm_bed.hpp"

using namespace test;

namespace {

using namespace std::string_literals;
using detail::shm::packet_socket;

// Where things are in a segment, in an entry of its grants, and in a doorbell.
namespace at {
constexpr std::size_t wanted = 0, ended = 8, consumed = 128, taken = 256, key_in_use = 384;
constexpr std::size_t kernel_write_length = 400;
constexpr std::size_t asked = 512, kind = 520, key = 528, address = 536, length = 544;
constexpr std::size_t operand = 552, desired = 560, answered = 640, old_value = 648, data = 768;
constexpr std::size_t grants = 33'536, ring = 107'264;
constexpr std::size_t asleep = 0, summary = 128, doorbell_bits = 256;
}  // namespace at
constexpr std::size_t grant_size = 72, least_ring = 131'072;

const std::string version_2 = "cordmash\2\0\0\0"s;

// A file of the handshake, mapped whole.
struct shared_file {
  explicit shared_file(detail::file_descriptor given) : file(std::move(given)) {
    struct stat facts{};
    REQUIRE(fstat(file.get(), &facts) == 0);
    size = facts.st_size;
    if (size != 0) pages = must(detail::map_from_peer(file.get(), 0, size));
  }
  explicit shared_file(std::size_t wanted)
      : file(must(detail::make_memory_file("by-hand"))),
        size(wanted),
        pages(must(detail::allocate_in(file.get(), 0, size))) {}

  std::uint64_t& operator[](std::size_t offset) const {
    return reinterpret_cast<std::uint64_t&>(pages.bytes()[offset]);
  }
  std::string text(std::size_t offset, std::size_t count) const {
    return text_of(pages.bytes().subspan(offset, count));
  }
  void put(std::size_t offset, std::string_view bytes) const {
    std::memcpy(&pages.bytes()[offset], bytes.data(), bytes.size());
  }

  detail::file_descriptor file;
  std::size_t size;
  detail::mapping pages;
};

// It shares the reactor's thread with the server, so plain loads and stores will do.
struct wire_bed : shm_bed {
  using shm_bed::shm_bed;

  task<> shake_hands(connection_options options = {}) {
    must(socket.send(bytes_of(version_2 + "\1\0\0\0"s + std::string(44, '\0') + "hi")));
    connection_request request = must(co_await listening.next_request());
    CHECK(text_of(request.private_data()) == "hi");
    started accepting(loop, request.accept(options));
    auto answer = must(socket.receive()).value();
    reply = text_of(answer.bytes);
    REQUIRE(answer.files.size() == 2);
    far.emplace(std::move(answer.files[0]));
    far_bell.emplace(std::move(answer.files[1]));

    // Messages of 64 KiB, a depth of 1, doorbell bit 67, no proof, and the arena.
    struct stat facts{};
    REQUIRE(fstat(arena.file.get(), &facts) == 0);
    std::string confirmation =
        version_2 + "\5\0\0\0\0\0\1\0\1\0\0\0\x43\0\0\0"s + std::string(32, '\0');
    const int descriptor = arena.file.get();
    std::memcpy(&confirmation[44], &descriptor, 4);
    std::memcpy(&confirmation[48], &facts.st_ino, 8);
    must(socket.send(bytes_of(confirmation), std::array{own.file.get(), bell.file.get()}));
    server = must(co_await accepting.outcome());
    CHECK(text_of(must(socket.receive()).value().bytes) ==
          version_2 + "\3\0\0\0"s + std::string(44, '\0'));
  }

  void ring() const {
    std::uint32_t doorbell_bit = 0;
    std::memcpy(&doorbell_bit, &reply[24], sizeof doorbell_bit);
    (*far_bell)[at::doorbell_bits + std::size_t{doorbell_bit} / 64 * 8] |= 1ULL
                                                                           << doorbell_bit % 64;
    (*far_bell)[at::summary] |= 1ULL << doorbell_bit / 64;
    must(socket.send(bytes_of("\0"s)));
  }

  task<> expect_word(const shared_file& file, std::size_t offset, std::uint64_t value) {
    return until(loop, [&file, offset, value] { return file[offset] == value; });
  }

  packet_socket socket = must(packet_socket::connect("cordma/" + name));
  // Its ring has two records of 65,600 bytes, and a line.
  shared_file own{at::ring + 131'264}, bell{4096}, arena{8192};
  std::optional<shared_file> far, far_bell;
  std::string reply;
  connection server;
};

}  // namespace

TEST_CASE("a handshake message of version 2 has these bytes") {
  using enum detail::shm::step;
  for (const auto& [step, code] : {std::pair{hello, '\1'},
                                   {reply, '\2'},
                                   {ready, '\3'},
                                   {rejection, '\4'},
                                   {confirmation, '\5'},
                                   {wrong_user, '\6'}}) {
    const std::string wire = version_2 + code + "\0\0\0\4\3\2\0\6\5\0\0\x0a\x09\x08\7"s +
                             "\x18\x17\x16\x15\x14\x13\x12\x11\x28\x27\x26\x25\x24\x23\x22\x21"s +
                             "\x34\x33\x32\x31\x48\x47\x46\x45\x44\x43\x42\x41\x54\x53\x52\x51!";
    const detail::shm::handshake_message said{step,
                                              0x020304,
                                              0x0506,
                                              0x0708090a,
                                              0x1112131415161718,
                                              0x2122232425262728,
                                              0x31323334,
                                              0x4142434445464748,
                                              0x51525354,
                                              {std::byte{'!'}}};
    CHECK(text_of(encode(said)) == wire);
    CHECK(text_of(encode(must(detail::shm::decode(bytes_of(wire))))) == wire);
  }
}

TASK_CASE("a port's socket has this name", shm_bed& t) {
  const listener listening = must(t.context.listen("shm://127.0.0.1:0"));
  const std::string address(listening.address());
  const std::string port = address.substr(address.rfind(':'));
  CHECK(packet_socket::connect("cordma-port/127.0.0.1" + port).has_value());
  co_return;
}

TASK_CASE("the reply to a hello brings a segment and a doorbell, and only names the arena",
          wire_bed& t) {
  co_await t.shake_hands(
      {.max_message_size = 0x2000, .recv_depth = 32, .private_data = bytes_of("ok")});
  CHECK(t.reply.substr(0, 24) == version_2 + "\2\0\0\0\0\x20\0\0\x20\0\0\0"s);
  CHECK(t.reply.substr(60) == "ok");
  std::array<const std::uint64_t*, 2> proof{};
  std::memcpy(static_cast<void*>(proof.data()), &t.reply[28], 16);
  CHECK(*proof[0] == reinterpret_cast<std::uintptr_t>(proof[1]));
  CHECK(t.far->size == at::ring + 272'512);  // 33 records of 8,256 bytes, and a line
}

TASK_CASE("the records that it writes have these bytes", wire_bed& t) {
  co_await t.shake_hands({.max_message_size = 65'536});
  t.own[at::wanted] = 1;  // messages
  t.bell[at::asleep] = 1;
  must(co_await t.server.send(bytes_of("abc")));
  must(co_await t.server.send(bytes_of(std::string(57, 'd'))).with_immediate(0x11223344));
  must(co_await t.server.send(bytes_of("")));
  CHECK(t.own[at::ring] == 0xd);
  CHECK(t.own.text(at::ring + 8, 3) == "abc");

  co_await t.expect_word(t.own, at::wanted, 0);
  CHECK(t.own[at::ring + 64] == 0x80000141);  // a batch of 80 bytes
  CHECK(t.own[at::ring + 192] == 0x11223344'000000e7);
  CHECK(t.own[at::ring + 264] == 0x1);
  CHECK(t.bell[at::doorbell_bits + 8] == 0x8);
  CHECK(t.bell[at::summary] == 0x2);
  CHECK(text_of(must(t.socket.receive()).value().bytes) == "\0"s);

  const std::string largest(65'536, 'e');
  must(co_await t.server.send(bytes_of(largest)));
  CHECK(t.own[at::ring + 320] == 0x40001);
  CHECK(t.own.text(at::ring + 384, 65'536) == largest);
  started waiting(t.loop, t.server.send(bytes_of(largest)));
  co_await t.expect_word(*t.far, at::wanted, 6);  // room and attention
  t.own[at::consumed] = 65'920;
  t.ring();
  must(co_await waiting.outcome());
  CHECK(t.own[at::ring + 65'920] == 0xfffffffd);  // Skip to the start,
  CHECK(t.own[at::ring] == 0x40000);              // where the second lap begins.
}

TASK_CASE("it reads these records, and says how far it has come", wire_bed& t) {
  co_await t.shake_hands({.max_message_size = 64, .recv_depth = 4});
  const shared_file& far = *t.far;
  CHECK(far.size == at::ring + least_ring);
  started waiting(t.loop, t.server.recv());
  co_await t.expect_word(far, at::wanted, 5);  // messages and attention
  far.put(at::ring + 8, "abc");
  far[at::ring] = 0x11223344'0000000f;
  t.ring();
  const message first = must(co_await waiting.outcome());
  CHECK(text_of(first.bytes()) == "abc");
  CHECK(first.immediate() == 0x11223344);
  CHECK(far[at::taken] == 64);

  far[at::ring + 64] = 0xfffffffd;
  far.put(at::ring + 8, "d");
  far[at::ring] = 0x4;
  t.ring();
  const message second = must(co_await t.server.recv());
  CHECK(text_of(second.bytes()) == "d");
  CHECK_FALSE(second.immediate());
  co_await t.expect_word(far, at::consumed, least_ring + 64);
}

TASK_CASE("its exposures have these entries", wire_bed& t) {
  co_await t.shake_hands();
  const shared_file& far = *t.far;
  const buffer pooled = t.allocate(64);
  std::memcpy(pooled.bytes().data(), "pool", 4);
  std::array<std::byte, 16> plain{};
  const buffer registered = must(t.context.register_memory(plain));
  exposure first = must(co_await t.server.expose(pooled, rights::read | rights::atomic));
  const exposure second =
      must(co_await t.server.expose(registered, rights::write, {.from_zero = true}));
  const auto entry_of = [&](const exposure& right) {
    std::array<std::uint64_t, 9> words{};
    std::memcpy(words.data(), &far[at::grants + right.region().key % 65'536 * grant_size],
                grant_size);
    return words;
  };

  const auto [key, access, direct, address, length, real, block, block_size, offset] =
      entry_of(first);
  CHECK(remote_region{address, length, key} == first.region());
  CHECK(std::array{access, direct, real} == std::array<std::uint64_t, 3>{5, 5, address});
  int far_arena = 0;  // The server is this process.
  std::memcpy(&far_arena, &t.reply[44], sizeof far_arena);
  const detail::mapping pages = must(detail::map_from_peer(far_arena, block, block_size));
  CHECK(text_of(pages.bytes().subspan(offset, 4)) == "pool");
  auto words = entry_of(second);
  words[7] = words[8] = 0;  // Those mean nothing outside the arena.
  CHECK(words == std::array<std::uint64_t, 9>{second.region().key, 2, 2, 0, 16,
                                              reinterpret_cast<std::uintptr_t>(plain.data()),
                                              ~0ULL});

  far[at::key_in_use] = key;
  far[at::kernel_write_length] = 8;
  must(co_await first.revoke());
  CHECK(far[at::grants + key % 65'536 * grant_size] == 0);
  CHECK(far[at::kernel_write_length] == 0);
}

TASK_CASE("it uses the last entry, and asks for what is beyond in these words", wire_bed& t) {
  co_await t.shake_hands();
  const buffer near = t.allocate(4);
  const std::array<std::uint64_t, 9> entry{0x103ff, 1, 1, 500, 8, 0, 0, 8192, 4100};
  std::memcpy(&t.own[at::grants + 1023 * grant_size], entry.data(), grant_size);
  t.arena.put(4102, "abcd");
  must(co_await t.server.read(near, {502, 4, 0x103ff}));
  CHECK(text_of(near.bytes()) == "abcd");

  const remote_region beyond{800, 8, 0x10400};
  started swapping(t.loop, t.server.compare_swap(beyond, 7, 9));
  co_await t.expect_word(t.own, at::asked, 1);
  CHECK(std::array{t.own[at::kind], t.own[at::key], t.own[at::address], t.own[at::length],
                   t.own[at::operand],
                   t.own[at::desired]} == std::array<std::uint64_t, 6>{3, 0x10400, 800, 8, 7, 9});
  t.own[at::old_value] = 6;
  t.own[at::answered] = 1;
  t.ring();
  CHECK(must(co_await swapping.outcome()) == 6);
}

TASK_CASE("it carries out these one-sided requests", wire_bed& t) {
  co_await t.shake_hands();
  const shared_file& far = *t.far;
  const shared_memory target =
      co_await t.share(t.server, 8, rights::read | rights::write | rights::atomic);
  const auto ask = [&](std::uint64_t kind, std::uint64_t operand = 0, std::uint64_t desired = 0) {
    far[at::kind] = kind, far[at::operand] = operand, far[at::desired] = desired;
    far[at::key] = target.region.key, far[at::address] = target.region.address, far[at::length] = 8;
    ++far[at::asked];
    t.ring();
    return t.expect_word(far, at::answered, far[at::asked]);
  };
  far[at::data] = 40;
  co_await ask(0);     // write
  co_await ask(2, 2);  // fetch_add
  CHECK(far[at::old_value] == 40);
  co_await ask(3, 42, 77);  // compare_swap
  CHECK(far[at::old_value] == 42);
  co_await ask(1);  // read
  CHECK(far[at::data] == 77);
}

TASK_CASE("the ways to end have these numbers", reactor& loop) {
  for (const auto& [number, meaning] : {std::pair{1U, errc::closed},
                                        {2, errc::access_denied},
                                        {3, errc::message_too_large},
                                        {4, errc::protocol_error}}) {
    wire_bed t(loop);
    co_await t.shake_hands();
    t.own[at::ended] = number;
    t.ring();
    CHECK(failure_of(co_await t.server.recv()) == meaning);
    co_await t.expect_word(*t.far, at::ended, number);
  }
}
