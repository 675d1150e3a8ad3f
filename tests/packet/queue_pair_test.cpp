// The raw packet queue pair, on the stand-in.
#include <cstring>
#include <thread>

#include "tests/packet/veth_bed.hpp"
#include "tests/support/pages.hpp"

using namespace test;
using stand_in::frame_fate;

TASK_CASE("jumbo frames go round the adapter's ring, whole and in order", veth_bed& t) {
  t.plug_in_adapter({.max_queue_depth = 200, .has_raw_packets = true, .has_flow_steering = true});
  packet_port port = t.open();
  CHECK(port.info().description == "a raw packet queue pair on stand_in0");
  CHECK(port.info().ring_frames == 200);
  CHECK(port.info().max_frame_size == 9018);
  CHECK_FALSE(port.stats().dropped.has_value());
  const std::vector<std::byte> source = pattern(10'000, 1);
  for (std::size_t sent = 0, arrived = 0; sent < 600;) {
    for (int count = 0; count < 150; ++count) t.inject(udp_frame(std::span(&source[sent++], 8192)));
    while (arrived < sent) {
      const frame_batch batch = must(co_await port.recv(100));
      for (const ethernet_frame& each : batch) {
        REQUIRE(each.bytes.size() == 42 + 8192);
        REQUIRE(std::memcmp(each.udp().value().payload.data(), &source[arrived++], 8192) == 0);
      }
    }
  }
  port.close();
  CHECK(stand_in::receive_frame(udp_frame("late")) == frame_fate::unmatched);
}

TASK_CASE("the ring is on the adapter's node, and drops are the adapter's count", veth_bed& t) {
  const std::byte on_stack{};
  const std::string counter = "ports/1/hw_counters/out_of_buffer";
  t.plug_in_adapter();
  t.write_adapter_file("device/numa_node", std::to_string(node_of(&on_stack)));
  std::uint32_t lost = 0xfffffff0;  // so that it wraps
  t.write_adapter_file(counter, std::to_string(lost));
  packet_port port = t.open(usual_rule, {.ring_frames = 8});
  for (int sent = 0; sent < 100; ++sent) {
    lost += stand_in::receive_frame(udp_frame("many")) == frame_fate::no_receive;
  }
  t.write_adapter_file(counter, std::to_string(lost));
  const frame_batch batch = must(co_await port.recv());
  CHECK(port.stats().received == 8);
  CHECK(port.stats().dropped.value() == 92);
  CHECK(preferred_node_of(batch[0].bytes.data()) == port.info().numa_node);
  CHECK(port.info().numa_node != -1);
}

TASK_CASE("sends wait for room, in order, and a cancelled one sends nothing", veth_bed& t) {
  t.plug_in_adapter();
  packet_port port = t.open(usual_rule, {.spin = 0us});
  std::vector<frame_bytes> frames;
  stand_in::hold(stand_in::stage::requests);
  for (std::size_t index = 0; index < 65; ++index) frames.push_back(udp_frame(pattern(999, index)));
  for (const frame_bytes& each : std::span(frames).first(64)) must(co_await port.send(each));
  started last(t.loop, port.send(frames.back()));
  CHECK(failure_of(co_await port.send(frames[0]).timeout(2ms)) == errc::timed_out);
  CHECK_FALSE(last.done());
  const std::jthread device([] {
    std::this_thread::sleep_for(10ms);
    stand_in::release(stand_in::stage::requests);
  });
  must(co_await last.outcome());
  CHECK((stand_in::take_sent_frames() == frames));
  CHECK(port.stats().sent == 65);
}

TASK_CASE("a send that fails in the adapter loses no frame that had arrived", veth_bed& t) {
  t.plug_in_adapter();
  packet_port port = t.open();
  const frame_bytes frame = udp_frame("end");
  t.inject(frame);
  stand_in::hold(stand_in::stage::requests);
  for (int count = 0; count < 64; ++count) must(co_await port.send(frame));
  stand_in::fail_request(stand_in::steered_pair(), IBV_WC_LOC_PROT_ERR);
  CHECK(failure_of(co_await port.send(frame)) == errc::device_error);
  const std::string got = co_await payloads_to_end(port);
  CHECK(got == "end");
  const error cause = failure_of(co_await port.recv());
  CHECK(cause == errc::device_error);
  CHECK(mentions(cause, "a send failed"));
}

TASK_CASE("an adapter that lacks something gives AF_PACKET, which says why", veth_bed& t) {
  std::string reason = "stand_in0 has no flow steering";
  stand_in::capabilities offers{.has_raw_packets = true};
  SUBCASE("flow steering") {}
  SUBCASE("raw queue pairs") {
    offers = {.has_flow_steering = true};
    reason = "ibv_create_qp";
  }
  t.plug_in_adapter(offers);
  const error cause =
      packet_port::open(t.loop, "near", {}, {.backend = packet_backend::raw_queue_pair}).error();
  CHECK(cause == errc::unsupported);
  CHECK(mentions(cause, reason));
  packet_port port = t.open();
  CHECK(port.info().backend == packet_backend::af_packet);
  CHECK(port.info().description.find(reason) != std::string::npos);
  t.inject(udp_frame("end"));
  const std::string got = co_await payloads_to_end(port);
  CHECK(got == "end");
}

TASK_CASE("AF_PACKET serves when asked for, and on a namesake of the adapter's", veth_bed& t) {
  t.plug_in_adapter();
  CHECK(t.open({}, {.backend = packet_backend::af_packet}).info().description ==
        "an AF_PACKET ring, as that was asked for");
  t.write_adapter_file("device/net/near/address", "02:00:00:00:00:99");
  CHECK(t.open().info().backend == packet_backend::af_packet);
  co_return;
}

TASK_CASE("each call that fails in opening is an error, and leaves nothing", veth_bed& t) {
  t.plug_in_adapter();
  t.open(usual_rule, {.ring_frames = 100}).close();
  const stand_in::history clean = stand_in::so_far();
  REQUIRE(clean.calls.at("ibv_create_flow") == 1);
  for (const auto& [call, count] : clean.calls) {
    if (call.find("_de") == 3) continue;  // destroy, dereg and dealloc
    for (std::size_t after = 0; after < count; ++after) {
      INFO(call, " after ", after);
      stand_in::fail({.call = call, .after = after});
      CHECK(packet_port::open(t.loop, "near", usual_rule, {.ring_frames = 100}).error() ==
            errc::resource_limit);
      CHECK(stand_in::live_objects().empty());
    }
  }
  for (const char* call : {"ibv_create_qp", "ibv_create_flow"}) {
    stand_in::fail({.call = call, .number = EPERM});
    const error cause = packet_port::open(t.loop, "near", usual_rule).error();
    CHECK(cause == errc::access_denied);
    CHECK(mentions(cause, "CAP_NET_RAW"));
  }
  co_return;
}

TASK_CASE("a fault of the adapter ends the port, and a batch stays whole", veth_bed& t) {
  t.plug_in_adapter();
  packet_port port = t.open();
  t.inject(udp_frame("given back"));
  t.inject(udp_frame("kept"));
  frame_batch first = must(co_await port.recv(1));
  const frame_batch kept = must(co_await port.recv());
  started waiting(t.loop, port.recv());
  must(co_await t.loop.sleep_for(1ms));
  errc expected = errc::device_error;
  SUBCASE("a fatal event") { stand_in::raise_event(stand_in::steered_pair(), IBV_EVENT_QP_FATAL); }
  SUBCASE("an overrun") { stand_in::overrun(*stand_in::steered_pair().recv_cq); }
  SUBCASE("a frame beyond the MTU") { t.inject(udp_frame(pattern(9500, 1))); }
  SUBCASE("a refused receive") {
    stand_in::fail({.call = "ibv_post_recv"});
    first = {};
  }
  SUBCASE("a removal") {
    stand_in::remove_device();
    expected = errc::device_removed;
  }
  CHECK(failure_of(co_await waiting.outcome()) == expected);
  CHECK(failure_of(co_await port.recv()) == expected);
  CHECK(failure_of(co_await port.send(kept[0].bytes)) == expected);
  CHECK(text_of(kept[0].udp().value().payload) == "kept");
}
