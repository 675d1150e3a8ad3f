// What a port promises on both backends.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <thread>

#include <cordma/asio.hpp>

#include "tests/packet/veth_bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/counting.hpp"

using namespace test;

TASK_CASE("a port takes what its rule names, and nothing else", veth_bed& t) {
  const packet_backend backend = t.each_backend();
  const std::pair<packet_rule, std::string> rows[] = {
      {usual_rule, "right end"},
      {{.ip = "192.0.2.2"}, "right port ? end"},
      {{.udp_port = 5000}, "right ip end"},
      {{}, "right port ip ? ? end"},
      {{.mac = "02:00:00:00:00:0A", .ip = "192.0.2.2", .udp_port = 5000}, "mac end"}};
  for (const auto& [rule, expected] : rows) {
    packet_port port = t.open(rule);
    CHECK(port.info().backend == backend);
    CHECK(port.info().mac == (rule.mac.empty() ? "02:00:00:00:00:02" : "02:00:00:00:00:0a"));
    t.inject(udp_frame("right"));
    t.inject(udp_frame("port", 5001));
    t.inject(altered(udp_frame("ip"), 33, "03"));
    t.inject(altered(udp_frame("tcp"), 23, "06"));
    t.inject(altered(udp_frame("other type"), 12, "88b5"));
    t.inject(altered(udp_frame("mac"), 5, "0a"));
    t.inject(altered(udp_frame("vendor"), 0, "06"));
    t.inject(altered(udp_frame("end"), 5, rule.mac.empty() ? "02" : "0a"));
    const std::string got = co_await payloads_to_end(port);
    CHECK(got == expected);
  }
}

TASK_CASE("truncated and malformed frames are counted, and harm nothing", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open(usual_rule, {.ring_frames = 64, .max_frame_size = 1000});
  const frame_bytes good = udp_frame("some bytes");
  const std::uint64_t rounds = 2 * port.info().ring_frames / 11;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    t.inject(udp_frame(pattern(959, 1)));  // one byte too many
    t.inject(udp_frame(pattern(8000, 1)));
    t.inject(frame_bytes(good.begin(), good.end() - 1));
    t.inject(altered(good, 16, "ffff"));
    t.inject(udp_frame("between"));
    t.inject(spoiled(good, 22, "01"));    // checksum
    t.inject(altered(good, 14, "65"));    // version
    t.inject(altered(good, 16, "0013"));  // IPv4 length
    t.inject(altered(good, 20, "2000"));  // first fragment
    t.inject(altered(good, 38, "0007"));  // UDP length
    t.inject(altered(good, 38, "0013"));
    t.inject(udp_frame("end"));
    const std::string got = co_await payloads_to_end(port);
    REQUIRE(got == "between end");
  }
  t.inject(spoiled(good, 22, "01"));
  CHECK(failure_of(co_await port.recv().timeout(5ms)) == errc::timed_out);
  t.inject(udp_frame(pattern(958, 1)));
  const frame_batch largest = must(co_await port.recv());
  CHECK(largest[0].bytes.size() == 1000);
  CHECK(port.stats().received == 2 * rounds + 1);
  CHECK(port.stats().truncated == 4 * rounds);
  CHECK(port.stats().malformed == 6 * rounds + 1);
}

TASK_CASE("frames stay for the next receive when their waiter is stopped before it runs",
          veth_bed& t) {
  t.each_backend();
  packet_port port = t.open();
  event handled(t.loop);
  for (const char* payload : {"one", "two", "end"}) t.inject(udp_frame(payload));
  // An Asio handler with a slot is woken at once, and takes its frames only in a later step.
  boost::asio::cancellation_signal lost_race;
  error outcome;
  port.recv()(boost::asio::bind_cancellation_slot(lost_race.slot(), [&](result<frame_batch> got) {
    outcome = got.error();
    handled.set();
  }));
  lost_race.emit(boost::asio::cancellation_type::all);
  must(co_await handled.wait());
  CHECK(outcome == errc::cancelled);
  const frame_batch first = must(co_await port.recv(1));
  REQUIRE(first.size() == 1);
  CHECK(text_of(first[0].udp()->payload) == "one");
  const std::string rest = co_await payloads_to_end(port);
  CHECK(rest == "two end");
}

TASK_CASE("a wait for frames times out, stops and is destroyed, and loses none", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open();
  CHECK(failure_of(co_await port.recv().timeout(0s)) == errc::timed_out);
  CHECK(failure_of(co_await port.recv().timeout(2ms)) == errc::timed_out);
  CHECK(failure_of(co_await port.recv(0)) == errc::invalid_argument);
  started stopped(t.loop, port.recv()), destroyed(t.loop, port.recv());
  started first(t.loop, port.recv(1)), second(t.loop, port.recv(1));
  stopped.request_stop();
  destroyed.destroy();
  const auto before = std::chrono::system_clock::now();
  for (const char* each : {"one", "two", "three", "end"}) t.inject(udp_frame(each));
  CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
  const frame_batch one = must(co_await first.outcome()), two = must(co_await second.outcome());
  CHECK(text_of(one[0].udp().value().payload) == "one");
  CHECK(text_of(two[0].udp().value().payload) == "two");
  CHECK((before <= one[0].time && one[0].time <= std::chrono::system_clock::now()));
  const std::string rest = co_await payloads_to_end(port);
  CHECK(rest == "three end");
}

TASK_CASE("a reactor sleeps while a batch is held, and a frame wakes it", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open(usual_rule, {.spin = 0us});
  t.inject(udp_frame("held"));
  const frame_batch held = must(co_await port.recv());
  const turn_counter counter(t.loop);
  for (int round = 0; round < 3; ++round) {
    const std::jthread sender([&] {
      std::this_thread::sleep_for(20ms);
      t.inject(udp_frame("late"));
    });
    const frame_batch late = must(co_await port.recv().timeout(20s));
    CHECK(late.size() == 1);
  }
  CHECK(counter.turns < 50);
}

TASK_CASE("a held batch is never overwritten, and another thread may give it back", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open(usual_rule, {.ring_frames = 10});
  const std::size_t slots = port.info().ring_frames;
  t.inject(udp_frame("held"));
  frame_batch held = must(co_await port.recv());
  for (std::size_t count = 1; count < slots; ++count) {
    t.inject(udp_frame("next"));
    must(co_await port.recv());
  }
  t.inject(udp_frame("no room"));
  CHECK(failure_of(co_await port.recv().timeout(5ms)) == errc::timed_out);
  CHECK(text_of(held[0].udp().value().payload) == "held");
  const std::jthread other([&] {
    held = {};
    t.inject(udp_frame("end"));
  });
  const std::string got = co_await payloads_to_end(port);
  CHECK(got == "end");
}

TASK_CASE("closing and destroying a port end its waiters, and batches outlive it", veth_bed& t) {
  t.each_backend();
  const frame_bytes frame = udp_frame("kept");
  packet_port port = t.open();
  t.inject(frame);
  const frame_batch kept = must(co_await port.recv());
  started waiting(t.loop, port.recv());
  port.close();
  CHECK(failure_of(co_await waiting.outcome()) == errc::closed);
  CHECK(failure_of(co_await port.recv()) == errc::closed);
  CHECK(failure_of(co_await port.send(frame)) == errc::closed);
  CHECK(port.stats().received == 1);
  CHECK(stand_in::live_objects().empty());

  port = t.open();
  started orphaned(t.loop, port.recv());
  op<frame_batch> late = port.recv();
  const std::jthread other([doomed = std::move(port)]() mutable { doomed = {}; });
  CHECK(failure_of(co_await orphaned.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await std::move(late)) == errc::cancelled);
  CHECK(failure_of(co_await packet_port().recv()) == errc::invalid_argument);
  CHECK(std::ranges::equal(kept[0].bytes, frame));
}

REACTOR_CASE("a port and a batch outlive their reactor, and a forked child leaves them alone") {
  const auto outer = make(kind);
  veth_bed t(*outer);
  t.each_backend();
  auto loop = make(kind);
  packet_port port = must(packet_port::open(*loop, "near", usual_rule, {.ring_frames = 1}));
  const auto next = [](packet_port& from) -> task<frame_batch> {
    co_return must(co_await from.recv());
  };
  t.inject(udp_frame("kept"));
  frame_batch kept = loop->run(next(port));
  CHECK(run_forked([&] {
          kept = {};
          port = {};
        }) == 0);
  for (std::size_t count = 0; count < port.info().ring_frames; ++count) t.inject(udp_frame("more"));
  loop.reset();
  CHECK(port.stats().received == 1);
  CHECK(text_of(kept[0].udp().value().payload) == "kept");
}

TASK_CASE("receiving allocates nothing", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open();
  const frame_bytes frame = udp_frame("cheap");
  std::size_t before = 0;
  for (int round = 0; round < 20; ++round) {
    if (round == 10) before = allocations();
    t.inject(frame);
    must(co_await port.recv());
  }
  CHECK(allocations() == before);
}

TASK_CASE("a frame must have a header, and fit the MTU", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open();
  const frame_bytes largest = udp_frame(pattern(8972, 1)), too_large = udp_frame(pattern(8973, 1));
  CHECK(failure_of(co_await port.send(std::span(largest).first(13))) == errc::invalid_argument);
  const error cause = failure_of(co_await port.send(too_large));
  CHECK(cause == errc::message_too_large);
  CHECK(mentions(cause, "allows 9014"));
  must(co_await port.send(largest));
  CHECK(port.stats().sent == 1);
}

TASK_CASE("the removal of its interface ends a port, after the frames that arrived", veth_bed& t) {
  t.each_backend();
  packet_port port = t.open(), idle = t.open({.udp_port = 1});
  t.inject(udp_frame("end"));
  shell("ip link delete dev near");
  const error cause = failure_of(co_await idle.recv());
  CHECK(cause == errc::device_removed);
  CHECK(mentions(cause, "near was removed"));
  const std::string got = co_await payloads_to_end(port);
  CHECK(got == "end");
  CHECK(failure_of(co_await port.recv()) == errc::device_removed);
}

TASK_CASE("what cannot be opened says why", veth_bed& t) {
  t.each_backend();
  const auto fails = [&](errc kind, const char* words, const char* interface,
                         const packet_rule& rule = {}, const packet_port_options& options = {}) {
    const error cause = packet_port::open(t.loop, interface, rule, options).error();
    return cause == kind && mentions(cause, words);
  };
  CHECK(fails(errc::no_device, "nowhere: there is no such interface", "nowhere"));
  CHECK(fails(errc::no_device, "ip link", "a name that is much too long"));
  CHECK(fails(errc::unreachable, "ip link set dev lo up", "lo"));
  for (const char* ip : {"192.0.2", "::1", "0.0.0.0", "192.0.2.256"}) {
    CHECK(fails(errc::invalid_argument, "IPv4", "near", {.ip = ip}));
  }
  for (const char* mac : {"02:00:00:00:00", "02:00:00:00:00:0g", "02.00.00.00.00.01"}) {
    CHECK(fails(errc::invalid_argument, "mac is", "near", {.mac = mac}));
  }
  CHECK(fails(errc::invalid_argument, "ring_frames", "near", {}, {.ring_frames = 0}));
  CHECK(fails(errc::invalid_argument, "ring_frames", "near", {}, {.ring_frames = SIZE_MAX}));
  CHECK(fails(errc::invalid_argument, "max_frame_size", "near", {}, {.max_frame_size = 59}));
  CHECK(fails(errc::invalid_argument, "numa_node", "near", {}, {.numa_node = 1023}));
  CHECK(packet_port::open(t.loop, "near", {}, {.numa_node = -1}).has_value());
  CHECK(fails(errc::invalid_argument, "negative", "near", {}, {.announce_interval = -1s}));

  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> rights{};
  REQUIRE(::syscall(SYS_capget, &header, rights.data()) == 0);
  auto fewer = rights;
  fewer[0].effective &= ~CAP_TO_MASK(CAP_NET_RAW);
  REQUIRE(::syscall(SYS_capset, &header, fewer.data()) == 0);
  CHECK(fails(errc::access_denied, "CAP_NET_RAW", "near"));
  REQUIRE(::syscall(SYS_capset, &header, rights.data()) == 0);
  co_return;
}

TASK_CASE("a port announces its address at an interval, unless told not to", veth_bed& t) {
  t.each_backend();
  shell("echo 1 > /proc/sys/net/ipv4/conf/far/arp_accept");
  const packet_port silent = t.open({.ip = "192.0.2.3"}, {.answer_arp = false});
  const packet_port shy = t.open({.ip = "192.0.2.4"}, {.announce_interval = 0s});
  const packet_port port =
      t.open({.mac = "02:00:00:00:00:07", .ip = "192.0.2.2"}, {.announce_interval = 2ms});
  CHECK(port.stats().arp_announcements == 1);
  co_await until(t.loop, [&] { return port.stats().arp_announcements >= 3; });
  CHECK(shell("ip -4 neighbour show dev far") == "192.0.2.2 lladdr 02:00:00:00:00:07 STALE \n");

  t.send_udp({}, 1, "192.0.2.3");
  t.send_udp({}, 1, "192.0.2.4");
  co_await until(t.loop, [&] { return shy.stats().arp_answers == 1; });
  CHECK(silent.stats().arp_answers == 0);
  CHECK(port.stats().arp_answers == 0);
}
