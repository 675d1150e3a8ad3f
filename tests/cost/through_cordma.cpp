// The workloads as a user would write them, with the default options.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <cordma/cordma.hpp>

#include "tests/cost/far_end.hpp"
#include "tests/cost/meter.hpp"
#include "tests/cost/workloads.hpp"
#include "tests/stand_in/stand_in.hpp"

namespace cost {
namespace {

using namespace cordma;

using namespace std::chrono_literals;

// GCC 12 rejects `(co_await x).value()` in a template.
[[gnu::always_inline]] inline void check(const result<>& outcome) { outcome.value(); }

template <option Extra>
task<> send(connection& peer, meter& counter) {
  message_bytes message = message_with(0);
  const std::span<const std::byte> bytes(message.data(), opaque_message_size());
  std::uint64_t sent = 0;
  for (const std::size_t count : run_lengths) {
    for (const std::uint64_t last = sent + count; sent != last;) {
      stamp(message.data(), ++sent);
      if constexpr (Extra == option::timeout) {
        check(co_await peer.send(bytes).timeout(1min));
      } else if constexpr (Extra == option::immediate) {
        check(co_await peer.send(bytes).with_immediate(7));
      } else {
        check(co_await peer.send(bytes));
      }
    }
    check(co_await peer.flush());
    counter.end_run(count);
  }
}

template <option Extra>
task<> receive(connection& peer, meter& counter) {
  std::uint64_t received = 0;
  for (const std::size_t count : run_lengths) {
    for (const std::uint64_t last = received + count; received != last;) {
      if constexpr (Extra == option::timeout) {
        const result<message> next = co_await peer.recv().timeout(1min);
        expect_message(next.value().bytes(), ++received);
      } else {
        const result<message> next = co_await peer.recv();
        expect_message(next.value().bytes(), ++received);
      }
    }
    counter.end_run(count);
  }
}

template <option Extra>
task<> write_lane(connection& peer, slice source, remote_region target, std::size_t count) {
  for (; count != 0; --count) {
    stamp(source.bytes().data(), number_in(source.bytes().data()) + 1);
    if constexpr (Extra == option::timeout) {
      check(co_await peer.write(source, target).timeout(1min));
    } else {
      check(co_await peer.write(source, target));
    }
  }
}

std::vector<transfer> prepare_lanes(slice sources, far_end& far) {
  std::vector<transfer> all;
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    std::ranges::copy(message_with(0), &sources.bytes()[lane * message_size]);
    all.push_back({sources.subslice(lane * message_size, opaque_message_size()),
                   {far.target_of(lane), message_size, far.end().region()->rkey}});
  }
  return all;
}

template <option Extra>
task<> write(connection& peer, std::vector<transfer> all, meter& counter) {
  for (const std::size_t count : run_lengths) {
    std::vector<task<>> writers;
    for (const auto& [source, target] : all) {
      writers.push_back(write_lane<Extra>(peer, source, target, count / lanes));
    }
    co_await when_all(std::move(writers));
    counter.end_run(count);
  }
}

task<> write_batches(connection& peer, std::vector<transfer> all, meter& counter) {
  for (const std::size_t count : run_lengths) {
    for (std::size_t left = count / lanes; left != 0; --left) {
      for (const transfer& lane : all) {
        stamp(lane.local.bytes().data(), number_in(lane.local.bytes().data()) + 1);
      }
      check(co_await peer.write(all));
    }
    counter.end_run(count);
  }
}

task<> accept(reactor& loop, test::raw_end& server) {
  (co_await loop.readable(server.event_descriptor())).value();
  server.accept();
}

template <option Extra>
task<> connect_and_run(reactor& loop, far_end& far, workload kind) {
  context owner(loop);
  const buffer sources = owner.allocate(lanes * message_size).value();
  const std::string address = "rdma://" + far.end().listen(stand_in::ipv4_address).to_string();
  loop.spawn(accept(loop, far.end()));
  result<connection> dialed = co_await owner.connect(address);
  connection& peer = dialed.value();
  meter counter(far);
  if (kind == workload::send) co_await send<Extra>(peer, counter);
  if (kind == workload::receive) co_await receive<Extra>(peer, counter);
  if (kind == workload::write) co_await write<Extra>(peer, prepare_lanes(sources, far), counter);
  if (kind == workload::batch) co_await write_batches(peer, prepare_lanes(sources, far), counter);
}

}  // namespace

void run_through_cordma(workload kind, option extra) {
  test::require(extra == option::none || kind == workload::send ||
                    (extra == option::timeout && kind != workload::batch),
                "that workload does not take that option");
  far_end far(kind);
  uring_reactor loop;
  if (extra == option::none) loop.run(connect_and_run<option::none>(loop, far, kind));
  if (extra == option::timeout) loop.run(connect_and_run<option::timeout>(loop, far, kind));
  if (extra == option::immediate) loop.run(connect_and_run<option::immediate>(loop, far, kind));
}

}  // namespace cost
