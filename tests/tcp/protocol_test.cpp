// The protocol with no I/O: its bytes, its credits, and what it refuses.
#include <sys/mman.h>

#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/tcp/dead_peer.hpp>
#include <cordma/lib/transport/tcp/handshake.hpp>

#include "tests/exchange_peer/bare_exchange.hpp"
#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;
using namespace cordma::detail::wire;

namespace {

std::string hex(std::span<const std::byte> bytes) {
  std::string written;
  for (const std::byte each : bytes) {
    for (const int shift : {4, 0})
      written += "0123456789abcdef"[static_cast<int>(each) >> shift & 15];
  }
  return written;
}

std::string packed(std::string spaced) {
  std::erase(spaced, ' ');
  return spaced;
}

struct two_ends {
  explicit two_ends(connection_options options = {.recv_depth = 2})
      : client(options, true), server(options, false) {
    client.talk_with(server);
    server.expose(slice_access::whole(exposed), rights::read | rights::write | rights::atomic,
                  {true}, right);
  }

  // As if from the client.
  const error& server_hears(const std::vector<record>& records) {
    server.take(bare_exchange::encoded(records));
    return server.fault();
  }

  std::vector<std::byte> target = std::vector<std::byte>(200'000);
  extent exposed{nullptr, target};
  bare_exchange client, server;
  grant right;
};

}  // namespace

TEST_CASE("the handshake of version 1 has these bytes, however they are cut") {
  const tcp::handshake_message request{tcp::handshake_message::type::request,
                                       "tcp",
                                       {std::byte{7}},
                                       {std::byte{8}, std::byte{9}},
                                       {fallback_condition::unless_heard, 0x01020304ms}};
  const std::vector<std::byte> bytes = request.encode();
  CHECK(hex(bytes) == packed("636f72646d746370 0100 01 02 04030201 0300 0100 0200"
                             "00000000000000000000 746370 07 0809"));
  tcp::handshake_reader reader;
  for (const std::byte& each : bytes) {
    std::span<const std::byte> one(&each, 1);
    const auto found = must(reader.next(one));
    REQUIRE(found.has_value() == (&each == &bytes.back()));
    if (found) CHECK(found->encode() == bytes);
  }
}

TEST_CASE("the records of version 1 have these bytes") {
  bare_exchange client({.recv_depth = 2}, true);
  bare_exchange server({.max_message_size = 256, .recv_depth = 3, .private_data = bytes_of("ok")},
                       false);
  const auto pass = [](bare_exchange& from, bare_exchange& to) {
    const auto bytes = from.say();
    for (const std::byte& each : bytes) to.take(std::span(&each, 1));
    return hex(bytes);
  };
  const std::string status_head = "0b000000 10000000 00000000 00000000";
  CHECK(pass(client, server) == packed(status_head + "0000000000000000 0200000000000000"
                                                     "0c000000 00000000 00200000 00000000"));
  CHECK(pass(server, client) == packed(status_head + "0000000000000000 0300000000000000"
                                                     "0c000000 02000000 00010000 00000000 6f6b"));

  std::array<std::uint64_t, 2> words{0x0807060504030201, 5};
  extent memory(nullptr, std::as_writable_bytes(std::span(words)));
  grant right;
  server.expose(slice_access::whole(memory), rights::read | rights::write | rights::atomic, {true},
                right);
  const std::string key = hex(right.region.to_bytes()).substr(32);
  atomic_operands adding{1}, swapping{6, 9};
  std::array<std::byte, 2> read{};
  extent local(nullptr, read);
  client.send(bytes_of("a"), 0x11223344);
  client.one_sided(one_sided_kind::write, slice_access::unregistered(bytes_of("b")),
                   {1, right.region.key}, {});
  client.one_sided(one_sided_kind::read, slice_access::whole(local), {0, right.region.key});
  client.one_sided(one_sided_kind::fetch_add, adding.as_slice(), {8, right.region.key});
  client.one_sided(one_sided_kind::compare_swap, swapping.as_slice(), {8, right.region.key});
  CHECK(pass(client, server) ==
        packed("01010000 01000000 01000000 44332211 61"
               "02000000 01000000 01000000 00000000 0100000000000000" +
               key +
               "62"
               "03000000 00000000 02000000 00000000 0000000000000000" +
               key + "04000000 10000000 08000000 00000000 0800000000000000" + key +
               "0100000000000000 0000000000000000"
               "05000000 10000000 08000000 00000000 0800000000000000" +
               key + "0600000000000000 0900000000000000"));
  CHECK(pass(server, client) ==
        packed(status_head + "0500000000000000 0300000000000000"
                             "07000000 02000000 00000000 00000000 0162"
                             "08000000 08000000 00000000 00000000 0500000000000000"
                             "08000000 08000000 00000000 00000000 0600000000000000"));
  CHECK(client.counters.finished == 5);
  CHECK(hex(server.say_disconnect()) ==
        packed("0d000000 08000000 01000000 00000000 0500000000000000"));

  const auto long_message = pattern(300, 0);
  client.send(long_message, {});
  CHECK(client.say(16 + 299).size() == 16 + 299);
  CHECK(hex(client.say()) ==
        packed("06000000 01000000 00000000 00000000") + hex(std::span(long_message).last(1)));
}

TEST_CASE("each number of a record has its full width") {
  const auto bytes = bare_exchange::encoded({{record_kind::write, bytes_of("x"), 0x01020304,
                                              0x11121314, 0x2122232425262728, 0x3132333435363738}});
  CHECK(hex(bytes) ==
        packed("02010000 01000000 04030201 14131211 2827262524232221 3837363534333231 78"));
  std::span<const std::byte> input = bytes;
  const record found = *must(record_reader().next(input));
  CHECK(found.total == 0x01020304);
  CHECK(*found.immediate == 0x11121314);
  CHECK(found.address == 0x2122232425262728);
  CHECK(found.key == 0x3132333435363738);
}

TEST_CASE("version 1 has these limits, and these reasons for a disconnect") {
  CHECK(longest_transfer == 1'048'576);
  CHECK(read_depth == 128);
  const std::tuple<record, errc, std::string> rows[] = {
      {{record_kind::read, {}, 1}, errc::access_denied, "02000000"},
      {{record_kind::send, {}, 8193}, errc::message_too_large, "03000000"},
      {{record_kind::reply}, errc::protocol_error, "04000000"}};
  for (const auto& [offence, meaning, reason] : rows) {
    two_ends both;
    CHECK(both.server_hears({offence}) == meaning);
    CHECK(hex(both.server.say_disconnect()).substr(16, 8) == reason);
  }
}

TEST_CASE("a long payload goes from and to the user's memory with no copy of ours") {
  two_ends both;
  std::vector<std::byte> room(bare_exchange::usual_room);
  std::array<iovec, record_writer::pieces_for(bare_exchange::usual_room)> pieces{};
  const auto own = pattern(50'000, 1);
  record_writer out(room, pieces);
  out.add({record_kind::write, own, 50'000, {}, 100, both.right.region.key}, own.size());
  REQUIRE(out.finish_pieces().size() == 2);
  CHECK(pieces[1].iov_base == own.data());
  both.server.take(std::span(room).first(pieces[0].iov_len));
  CHECK(both.server.place_for_input().data() == &both.target[100]);
  CHECK(both.server.place_for_input().size() == 50'000);
  must(both.server.revoke(both.right));
  CHECK(both.server.place_for_input().empty());
}

TEST_CASE("a withdrawal leaves the caller's memory alone, and the requests around it") {
  two_ends both;
  const auto original = pattern(100'000, 1);
  std::vector<std::byte> own = original, kept(10);
  extent local(nullptr, own), other(nullptr, kept);
  const std::uint64_t key = both.right.region.key;
  both.target[199'990] = std::byte{9};
  both.client.one_sided(one_sided_kind::read, slice_access::whole(other), {199'990, key});
  both.client.one_sided(one_sided_kind::read, slice_access::whole(local), {0, key});
  both.client.one_sided(one_sided_kind::write, slice_access::whole(local), {0, key});
  both.client.one_sided(one_sided_kind::write, slice_access::whole(local), {100'000, key}, 7);
  both.client.send(bytes_of("behind"), {});
  both.client.tell(both.server);  // It ends within the first write.
  REQUIRE(both.client.withdraw(1, 4));
  fill(own, 2);
  both.client.talk_with(both.server);
  CHECK(both.client.counters.finished == 5);
  CHECK(kept[0] == std::byte{9});
  CHECK(holds_pattern(own, 100'000, 2));
  CHECK(std::ranges::equal(std::span(both.target).first(100'000), original));
  CHECK(is_zero(std::span(both.target).subspan(100'000, 99'990)));
  CHECK(both.server.lend()->size == 6);
}

TEST_CASE("of a recall and a claim exactly one succeeds, even if the last read is repeated") {
  for (const bool is_late : {false, true}) {
    two_ends both;
    const auto original = pattern(200'000, 1);
    std::ranges::copy(original, both.target.begin());
    std::vector<std::byte> own(200'000);
    extent local(nullptr, own);
    const auto read = [&] {
      both.client.one_sided(one_sided_kind::read, slice_access::whole(local),
                            {0, both.right.region.key});
      both.client.tell(both.server);
    };
    read();
    is_late ? both.client.talk_with(both.server) : void(both.server.tell(both.client));
    CHECK(both.server.recall(both.right) ==
          (is_late ? recall_result::claimed : recall_result::recalled));
    fill(both.target, 2);
    if (is_late) read();
    both.client.talk_with(both.server);
    CHECK(both.client.counters.finished == both.client.counters.added);
    CHECK(both.client.claim(both.right.region.key) == is_late);
    CHECK((own == original) == is_late);
  }
}

TEST_CASE("a message that lacks a credit holds back neither replies nor the other direction") {
  two_ends both;
  for (int i = 0; i < 3; ++i) both.server.send(bytes_of("unread"), {});
  std::vector<std::byte> copy(both.target.size());
  extent local(nullptr, copy);
  fill(both.target, 1);
  both.client.one_sided(one_sided_kind::read, slice_access::whole(local),
                        {0, both.right.region.key});
  both.client.send(bytes_of("other way"), {});
  both.client.talk_with(both.server);
  CHECK(both.server.counters.finished == 2);
  CHECK(both.client.counters.finished == 2);
  CHECK(copy == both.target);
  both.client.consume();
  both.client.talk_with(both.server);
  CHECK(both.server.counters.finished == 3);
}

TEST_CASE("a revocation stops a write or a read that is under way") {
  for (const bool writes : {true, false}) {
    two_ends both;
    std::vector<std::byte> own(both.target.size());
    extent local(nullptr, own);
    fill(writes ? own : both.target, 1);
    const remote_place place{0, both.right.region.key};
    writes ? both.client.one_sided(one_sided_kind::write, slice_access::whole(local), place, {})
           : both.client.one_sided(one_sided_kind::read, slice_access::whole(local), place);
    both.client.tell(both.server);
    both.server.tell(both.client);
    CHECK(both.server.revoke(both.right).has_value());
    both.client.talk_with(both.server);
    const std::span<const std::byte> reached = writes ? both.target : own;
    CHECK_FALSE(is_zero(reached.first(100)));
    CHECK(is_zero(reached.subspan(bare_exchange::usual_room)));
    both.client.take(both.server.say_disconnect());
    CHECK(both.client.fault() == errc::access_denied);
    CHECK(both.client.counters.finished == 0);
  }
}

TEST_CASE("a revocation that follows a cancelled read ends nothing") {
  two_ends both;
  std::vector<std::byte> own(64);
  extent local(nullptr, own);
  both.client.one_sided(one_sided_kind::read, slice_access::whole(local),
                        {0, both.right.region.key});
  both.client.tell(both.server);
  both.client.withdraw(0, 1);
  must(both.server.revoke(both.right));
  both.client.talk_with(both.server);
  CHECK_FALSE((is_set(both.client.fault()) || is_set(both.server.fault())));
  CHECK(both.client.counters.finished == 1);
}

TEST_CASE("no part of a write that ends out of bounds is carried out") {
  two_ends both;
  CHECK(both.server_hears(
            {{record_kind::write, bytes_of("x"), 200'001, {}, 0, both.right.region.key}}) ==
        errc::access_denied);
  CHECK(is_zero(both.target));
}

TEST_CASE("a peer that breaks the protocol is told how") {
  const record message{record_kind::send};
  const std::vector<std::byte> sixteen(16, std::byte{1}), zeros(16);
  const std::vector<std::pair<std::vector<record>, const char*>> offences{
      {{message, message, message}, "had no credit"},
      {{{record_kind::more}}, "do not follow"},
      {{{record_kind::send, {}, 1}, message}, "do not follow"},
      {{{record_kind::send, bytes_of("xx"), 1}}, "longer than it said"},
      {{{record_kind::read, {}, longest_transfer + 1}}, "too long"},
      {std::vector(read_depth + 1, record{record_kind::read}), "too many reads"},
      {{{record_kind::fetch_add, sixteen, 0}}, "wrong length"},
      {{{record_kind::reply}}, "answers nothing"},
      {{{record_kind::hello}}, "out of order"},
      {{{record_kind::status}}, "wrong length"},
      {{{record_kind::status, sixteen}}, "was not sent"},
      {{{record_kind::status, zeros}}, "takes back"},
      {{{record_kind::read, {}, 0, 1}}, "flags"},
      {{{record_kind{15}}}, "no known kind"}};
  for (const auto& [records, words] : offences) {
    two_ends both;
    CHECK(both.server_hears(records) == errc::protocol_error);
    CHECK(mentions(both.server.fault(), words));
  }
}

TEST_CASE("of what the peer's host holds, only the sends in front count as delivered") {
  two_ends both;
  both.client.send(bytes_of("first"), {});
  both.client.one_sided(one_sided_kind::write, slice_access::unregistered({}), {}, {});
  both.client.send(bytes_of("second"), {});
  both.client.say();
  both.client.record_delivery();
  CHECK(both.client.counters.finished == 1);
}

TEST_CASE("a peer is lost once it owes an answer and has been silent for keepalive and 3 s") {
  CHECK(tcp::is_lost({8s, true}, 5s));
  CHECK_FALSE(tcp::is_lost({7999ms, true}, 4001ms));
  CHECK_FALSE(tcp::is_lost({1h, false}, 5s));
  CHECK_FALSE(tcp::is_lost({1h, true}, 0s));
  CHECK(tcp::quiet_time(std::chrono::milliseconds::max()) == 32767s);
}

TEST_CASE("an access to exposed memory that has been protected fails, and gives no bytes") {
  for (const auto kind : {one_sided_kind::read, one_sided_kind::write, one_sided_kind::fetch_add}) {
    two_ends both;
    const mapping page = must(mapping::anonymous(page_size()));
    extent exposed(nullptr, page.bytes());
    grant right;
    both.server.expose(slice_access::whole(exposed), rights::read | rights::write | rights::atomic,
                       {true}, right);
    REQUIRE(mprotect(page.bytes().data(), page_size(), PROT_NONE) == 0);
    atomic_operands own{};
    both.client.one_sided(kind, own.as_slice(), {0, right.region.key});
    both.client.talk_with(both.server);
    CHECK(mentions(both.server.fault(), "unmapped or protected"));
    both.client.take(both.server.say_disconnect());
    CHECK(both.client.fault() == errc::access_denied);
    CHECK(both.client.counters.finished == 0);
  }
}
