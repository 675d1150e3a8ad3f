// The AF_PACKET backend, against the kernel's own UDP.
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include "tests/packet/veth_bed.hpp"

using namespace test;

namespace {

task<> resolve(veth_bed& t, packet_port& port) {
  t.send_udp(bytes_of("end"));
  const std::string got = co_await payloads_to_end(port);
  REQUIRE(got == "end");
}

}  // namespace

TASK_CASE("a UDP socket finds the port by ARP, and 100,000 jumbo frames arrive whole and in order",
          veth_bed& t) {
  constexpr std::size_t total = 100'000, burst = 250, size = 8192;
  packet_port port = t.open({.mac = "02:00:00:00:00:07", .ip = "192.0.2.2", .udp_port = 5000},
                            {.ring_frames = 512, .announce_interval = 0s});
  CHECK(port.info().description ==
        "an AF_PACKET ring, as there is no raw packet queue pair: "
        "no usable RDMA adapter has this interface");
  CHECK(shell("ip -4 neighbour show dev far").empty());
  co_await resolve(t, port);
  CHECK(shell("ip -4 neighbour show dev far").starts_with("192.0.2.2 lladdr 02:00:00:00:00:07"));
  CHECK(port.stats().arp_answers == 1);

  const std::vector<std::byte> source = pattern(total + size, 1);  // Each starts one byte later.
  std::size_t arrived = 0, wrong = 0, largest_batch = 0;
  for (std::size_t sent = 0; sent < total;) {
    for (const std::size_t end = sent + burst; sent < end; ++sent) {
      t.send_udp({&source[sent], size});
      if (sent % 10 == 0) t.send_udp({&source[sent], size}, 5001);
    }
    while (arrived < sent) {
      const frame_batch batch = must(co_await port.recv());
      largest_batch = std::max(largest_batch, batch.size());
      for (const ethernet_frame& each : batch) {
        const udp_view udp = each.udp().value();
        wrong += udp.destination_port != 5000 || udp.payload.size() != size ||
                 std::memcmp(udp.payload.data(), &source.at(arrived), size) != 0;
        ++arrived;
      }
    }
  }
  CHECK(wrong == 0);
  CHECK(largest_batch == 64);
  CHECK(failure_of(co_await port.recv().timeout(0s)) == errc::timed_out);
  const packet_port_stats counts = port.stats();
  CHECK(counts.received == total + 1);
  CHECK(counts.dropped.value() + counts.truncated + counts.malformed == 0);
}

TASK_CASE("under overload, received and dropped add up to sent", veth_bed& t) {
  packet_port port = t.open(usual_rule, {.ring_frames = 64});
  co_await resolve(t, port);
  const std::vector<std::byte> payload(8192);
  std::uint64_t sent = 1, seen = 1;
  for (int round = 0; round < 100; ++round) {
    for (int count = 0; count < 100; ++count, ++sent) {
      t.send_udp(payload);
      t.send_udp(payload, 5001);
    }
    seen += must(co_await port.recv(30)).size();
    if (round % 7 == 0) CHECK(port.stats().dropped.value() > 0);
  }
  for (;;) {
    const auto batch = co_await port.recv().timeout(20ms);
    if (!batch) break;
    seen += batch->size();
  }
  port.close();
  CHECK(port.stats().received == seen);
  CHECK(seen + port.stats().dropped.value() == sent);
}

TASK_CASE("a sent frame reaches a UDP socket, also after the link was down", veth_bed& t) {
  packet_port port = t.open();
  packet_port watcher = t.open({.mac = "02:00:00:00:00:01"});
  const frame_bytes frame =
      altered(altered(udp_frame(pattern(8192, 3), 4000), 0, "020000000001 020000000002"), 26,
              "c0000202 c0000201");
  shell("ip link set dev near down");
  must(co_await t.loop.sleep_for(1ms));
  CHECK(failure_of(co_await port.send(frame)) == errc::unreachable);
  shell("ip link set dev near up");
  t.wait_for_link();
  must(co_await port.send(frame));
  must(co_await t.loop.readable(t.udp_socket()));
  std::vector<std::byte> got(9000);
  got.resize(::recv(t.udp_socket(), got.data(), got.size(), 0));
  CHECK(holds_pattern(got, 8192, 3));
  // What the host sends is not a port's, whatever its destination.
  CHECK(failure_of(co_await watcher.recv().timeout(0s)) == errc::timed_out);
  co_await resolve(t, port);
}

TASK_CASE("a link that was down while the reactor was busy fails no later send", veth_bed& t) {
  packet_port port = t.open();
  const frame_bytes frame = udp_frame("after");
  shell("ip link set dev near down; ip link set dev near up");
  t.wait_for_link();
  must(co_await port.send(frame));
  CHECK(port.stats().sent == 1);
}

TASK_CASE("a send waits for a slow link, and says when its queue drops the frame", veth_bed& t) {
  packet_port port = t.open(usual_rule, {.spin = 0us});
  const frame_bytes frame = udp_frame(pattern(8192, 1));
  const auto first_failure = [](packet_port& from, const frame_bytes& each) -> task<error> {
    for (;;) {
      const auto sent = co_await from.send(each).timeout(0s);
      if (!sent) co_return sent.error();
    }
  };
  shell("tc qdisc add dev near root tbf rate 1kbit burst 10k limit 10k");
  const error dropped = co_await first_failure(port, frame);
  CHECK(dropped == errc::resource_limit);
  shell("tc qdisc change dev near root tbf rate 1kbit burst 10k limit 1g");
  const error full = co_await first_failure(port, frame);
  CHECK(full == errc::timed_out);

  const std::uint64_t before = port.stats().sent;
  started waiting(t.loop, port.send(frame));
  CHECK_FALSE(waiting.done());
  // The old queue goes with its frames, which makes room.
  const std::jthread other([] { shell("tc qdisc replace dev near root handle 2: pfifo"); });
  must(co_await waiting.outcome());
  CHECK(port.stats().sent == before + 1);
}

TASK_CASE("a later fragment is not taken for a datagram", veth_bed& t) {
  packet_port port = t.open();
  t.inject(altered(udp_frame("fragment"), 20, "0001"));
  co_await resolve(t, port);
  CHECK(port.stats().malformed == 0);
}

TASK_CASE("a port joins a multicast group for as long as it is open", veth_bed& t) {
  packet_port port = t.open({.ip = "239.129.2.3", .udp_port = 5000});
  CHECK(port.info().mac == "01:00:5e:01:02:03");
  const auto is_member = [] {
    return shell("ip maddress show dev near").find("239.129.2.3") != std::string::npos;
  };
  CHECK(is_member());
  t.send_udp(bytes_of("same MAC"), 5000, "239.1.2.3");
  t.send_udp(bytes_of("end"), 5000, "239.129.2.3");
  const std::string got = co_await payloads_to_end(port);
  CHECK(got == "end");
  CHECK(port.stats().arp_announcements == 0);
  port.close();
  CHECK_FALSE(is_member());
}
