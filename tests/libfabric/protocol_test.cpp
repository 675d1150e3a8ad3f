// The protocol with no I/O: its bytes, its credits, and what it refuses.
#include <sys/mman.h>

#include <cordma/lib/transport/exchange/dead_peer_detector.hpp>
#include <cordma/lib/transport/ofi/connect_data.hpp>

#include "tests/ofi_peer/bare_exchange.hpp"
#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;
using namespace cordma::detail::ofi;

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
  const error& server_hears(const std::vector<record>& records, packet_header header = {0, 2}) {
    std::vector<std::byte> packet(packet_size);
    packet_writer writer(packet);
    for (const record& each : records) writer.add(each);
    server.take(std::span(packet).first(writer.finish(header)));
    return server.fault();
  }

  std::vector<std::byte> target = std::vector<std::byte>(200'000);
  extent exposed{nullptr, target};
  bare_exchange client, server;
  grant right;
};

}  // namespace

TEST_CASE("the connection data of version 2 has these bytes") {
  const std::string tag = "636f72646d6f6669 0200 ";
  CHECK(hex(connect_data{connect_data::type::hello, bytes_of("hi")}.write()) ==
        packed(tag + "01 02 6869"));
  CHECK(hex(connect_data{connect_data::type::rejection, bytes_of("no"), 0x0a0b0c0d, 9}.write()) ==
        packed(tag + "02 02 0d0c0b0a 09 6e6f"));
  CHECK(hex(connect_data{connect_data::type::continuation, {}, 1, 9}.write()) ==
        packed(tag + "03 00 01000000 09"));
  auto older = connect_data{connect_data::type::hello}.write();
  older[8] = std::byte{1};
  CHECK(mentions(connect_data::read(older).error(),
                 "speaks version 1 of the libfabric protocol, and this side 2"));
}

TEST_CASE("the packets of version 2 have these bytes") {
  bare_exchange client({.recv_depth = 2}, true);
  bare_exchange server({.max_message_size = 256, .recv_depth = 3, .private_data = bytes_of("ok")},
                       false);
  const auto pass = [](bare_exchange& from, bare_exchange& to) {
    const auto packet = from.say();
    to.take(packet);
    return hex(packet);
  };
  CHECK(pass(client, server) ==
        packed("0000000000000000 0200000000000000 08 00 0000 00200000 00000000"));
  CHECK(pass(server, client) ==
        packed("0000000000000000 0300000000000000 08 00 0200 00010000 00000000 6f6b"));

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
  CHECK(pass(client, server) == packed("0000000000000000 0200000000000000"
                                       "01 01 0100 01000000 44332211 61"
                                       "02 00 0100 01000000 00000000 0100000000000000" +
                                       key +
                                       "62"
                                       "03 00 0000 02000000 00000000 0000000000000000" +
                                       key + "04 00 1000 08000000 00000000 0800000000000000" + key +
                                       "0100000000000000 0000000000000000"
                                       "05 00 1000 08000000 00000000 0800000000000000" +
                                       key + "0600000000000000 0900000000000000"));
  CHECK(pass(server, client) == packed("0500000000000000 0300000000000000"
                                       "07 00 0200 00000000 00000000 0162"
                                       "07 00 0800 00000000 00000000 0500000000000000"
                                       "07 00 0800 00000000 00000000 0600000000000000"));
  CHECK(client.counters.finished == 5);
  CHECK(hex(server.say_disconnect()) ==
        packed("0500000000000000 0300000000000000 09 00 0000 01000000 00000000"));

  const auto long_message = pattern(300, 0);
  client.send(long_message, {});
  CHECK(client.say(16 + 12 + 299).size() == 16 + 12 + 299);
  CHECK(hex(client.say()).substr(32) ==
        packed("06 00 0100 00000000 00000000") + hex(std::span(long_message).last(1)));
}

TEST_CASE("each number of a packet has its full width") {
  std::vector<std::byte> packet(64);
  packet_writer writer(packet);
  writer.add({record_kind::write, bytes_of("x"), 0x01020304, 0x11121314, 0x2122232425262728,
              0x3132333435363738});
  packet.resize(writer.finish({0x4142434445464748, 0x5152535455565758}));
  CHECK(hex(packet) == packed("4847464544434241 5857565554535251"
                              "02 01 0100 04030201 14131211 2827262524232221 3837363534333231 78"));
  packet_reader reader = must(packet_reader::open(packet));
  CHECK(reader.header().done == 0x4142434445464748);
  CHECK(reader.header().allowed == 0x5152535455565758);
  const record found = must(reader.next());
  CHECK(found.total == 0x01020304);
  CHECK(*found.immediate == 0x11121314);
  CHECK(found.address == 0x2122232425262728);
  CHECK(found.key == 0x3132333435363738);
}

TEST_CASE("version 2 has these limits, and these reasons for a disconnect") {
  CHECK(packet_size == 65'536);
  CHECK(longest_transfer == 1'048'576);
  CHECK(read_depth == 128);
  const std::tuple<record, errc, std::string> rows[] = {
      {{record_kind::read, {}, 1}, errc::access_denied, "09 00 0000 02000000 00000000"},
      {{record_kind::send, {}, 8193}, errc::message_too_large, "09 00 0000 03000000 00000000"},
      {{record_kind::reply}, errc::protocol_error, "09 00 0000 04000000 00000000"}};
  for (const auto& [offence, meaning, disconnect] : rows) {
    two_ends both;
    CHECK(both.server_hears({offence}) == meaning);
    CHECK(hex(both.server.say_disconnect()).substr(32) == packed(disconnect));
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
    CHECK(is_zero(reached.subspan(packet_size)));
    both.client.take(both.server.say_disconnect());
    CHECK(both.client.fault() == errc::access_denied);
    CHECK(both.client.counters.finished == 0);
  }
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
  const auto sixteen = pattern(16, 0);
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
      {{{record_kind::read, {}, 0, 1}}, "flags"},
      {{{record_kind{10}}}, "no known kind"}};
  for (const auto& [records, words] : offences) {
    two_ends both;
    CHECK(both.server_hears(records) == errc::protocol_error);
    CHECK(mentions(both.server.fault(), words));
  }
  CHECK(mentions(two_ends().server_hears({}, {1, 2}), "was not sent"));
  CHECK(mentions(two_ends().server_hears({}, {0, 1}), "takes back"));
}

TEST_CASE("what the peer's host holds is delivered only if it is a send that is sure of a place") {
  for (const int obstacle : {0, 1}) {
    bare_exchange client({}, true), server({.max_message_size = 3}, false);
    client.talk_with(server);
    client.send(bytes_of("fit"), {});
    obstacle == 0 ? client.send(bytes_of("long"), {})
                  : client.one_sided(one_sided_kind::write, slice_access::unregistered({}), {}, {});
    client.send(bytes_of("fit"), {});
    client.say();
    client.record_delivery(3);
    CHECK(client.counters.finished == 1);
  }
}

TEST_CASE("a link is lost after three looks in a row at an answer that is overdue") {
  CHECK(dead_peer_detector::interval_for(5s) == 1s);
  CHECK(dead_peer_detector::interval_for(1ms) == 200ms);
  dead_peer_detector watch(5s);
  for (const dead_peer_detector::sample relief :
       {dead_peer_detector::sample{999ms, true}, {1h, false}}) {
    CHECK_FALSE(watch.is_lost({1s, true}));
    CHECK_FALSE(watch.is_lost({2s, true}));
    CHECK_FALSE(watch.is_lost(relief));
  }
  CHECK_FALSE(watch.is_lost({1s, true}));
  CHECK_FALSE(watch.is_lost({2s, true}));
  CHECK(watch.is_lost({3s, true}));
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
