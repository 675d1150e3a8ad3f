// The parts that do no I/O.
#include <cordma/lib/ethernet/arp.hpp>
#include <cordma/lib/ethernet/ring_ledger.hpp>

#include "tests/packet/veth_bed.hpp"

using namespace test;

TEST_CASE("a UDP view gives the payload, behind a tag and options, and without padding") {
  frame_bytes padded = udp_frame("hello");
  padded.resize(60);
  frame_bytes tagged = udp_frame("hello");
  const frame_bytes tag = from_hex("8100 0007");
  tagged.insert(tagged.begin() + 12, tag.begin(), tag.end());
  frame_bytes with_options = udp_frame("hello");
  with_options.insert(with_options.begin() + 34, 4, std::byte{1});
  for (const frame_bytes& each : {padded, tagged, altered(with_options, 14, "4600 0025")}) {
    const auto view = udp_view::from_frame(each);
    REQUIRE(view.has_value());
    CHECK(text_of(view->payload) == "hello");
    CHECK((view->source_ip == detail::ipv4_address{192, 0, 2, 1}));
    CHECK((view->destination_ip == detail::ipv4_address{192, 0, 2, 2}));
    CHECK(view->source_port == 4000);
    CHECK(view->destination_port == 5000);
  }
  CHECK(udp_view::from_frame(udp_frame("")).value().payload.empty());
}

TEST_CASE("no cut of a frame has a UDP view, and no changed byte gives one outside the frame") {
  const frame_bytes whole = udp_frame("hello");
  for (auto end = whole.begin(); end != whole.end(); ++end) {
    CHECK_FALSE(udp_view::from_frame(frame_bytes(whole.begin(), end)).has_value());
  }
  for (std::size_t offset = 0; offset < 42; ++offset) {
    for (int flipped = 1; flipped < 256; ++flipped) {
      frame_bytes changed = whole;
      changed[offset] ^= static_cast<std::byte>(flipped);
      const auto view = udp_view::from_frame(changed);
      if (!view) continue;
      REQUIRE((offset < 12 || offset >= 34));
      REQUIRE((view->payload.data() == &changed[42] && view->payload.size() <= 5));
    }
  }
}

TEST_CASE("ARP answers only another host's whole request for its address") {
  const detail::mac_address mac{2, 0, 0, 0, 0, 2};
  const detail::ipv4_address ip{192, 0, 2, 2};
  const auto is_padded = [](const detail::arp_frame& frame, std::string_view hex) {
    frame_bytes wanted = from_hex(hex);
    wanted.resize(60);
    return std::ranges::equal(frame, wanted);
  };
  const frame_bytes request = from_hex(
      "ffffffffffff 020000000001 0806 0001 0800 06 04 0001 020000000001 c0000201 000000000000 "
      "c0000202");
  CHECK(is_padded(detail::arp_answer(request, mac, ip).value(),
                  "020000000001 020000000002 0806 0001 0800 06 04 0002 020000000002 c0000202 "
                  "020000000001 c0000201"));
  CHECK(is_padded(detail::arp_announcement(mac, ip),
                  "ffffffffffff 020000000002 0806 0001 0800 06 04 0001 020000000002 c0000202 "
                  "000000000000 c0000202"));
  for (const frame_bytes& each :
       {frame_bytes(request.begin(), request.end() - 1), spoiled(request, 41, "03"),
        spoiled(request, 21, "02"), spoiled(request, 18, "08"), spoiled(request, 22, "ff"),
        spoiled(request, 31, "02"), spoiled(request, 13, "00")}) {
    CHECK_FALSE(detail::arp_answer(each, mac, ip).has_value());
  }
}

TEST_CASE("a ring's slots are filled again in order, however they come back") {
  detail::ring_ledger ledger(5);
  ledger.lend(2);
  CHECK(ledger.next(9).count == 3);
  ledger.lend(3);
  ledger.take_back({2, 3});
  CHECK_FALSE(ledger.take_refillable().has_value());
  CHECK(ledger.next(9).count == 0);
  ledger.take_back({0, 2});
  CHECK(ledger.take_refillable().value().first == 0);
  CHECK(ledger.take_refillable().value().first == 2);
  CHECK_FALSE(ledger.take_refillable().has_value());
  CHECK(ledger.next(9).count == 5);
}
