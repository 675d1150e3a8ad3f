// The workloads in a task, on a connection.
#include <algorithm>
#include <utility>
#include <vector>

#include "tests/cost/message_loops.hpp"

namespace cost {
namespace {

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

template <option Extra>
task<> connect_and_run(reactor& loop, far_end& far, workload kind) {
  context owner(loop);
  const buffer sources = owner.allocate(lanes * message_size).value();
  connection peer = co_await connect(loop, owner, far);
  meter counter(far);
  if (kind == workload::send) co_await send<Extra>(loop, peer, far, counter);
  if (kind == workload::receive) co_await receive<Extra>(peer, counter);
  if (kind == workload::write) co_await write<Extra>(peer, prepare_lanes(sources, far), counter);
  if (kind == workload::batch) co_await write_batches(peer, prepare_lanes(sources, far), counter);
}

}  // namespace

void run_through_cordma(workload kind, option extra) {
  test::require(extra == option::none || kind == workload::send ||
                    (extra != option::immediate && kind == workload::receive) ||
                    (extra == option::timeout && kind == workload::write),
                "that workload does not take that option");
  if (extra == option::awaitable) return run_in_awaitable(kind);
  if (extra == option::channel) return run_on_channel(kind);
  far_end far(kind);
  uring_reactor loop;
  if (extra == option::none) loop.run(connect_and_run<option::none>(loop, far, kind));
  if (extra == option::timeout) loop.run(connect_and_run<option::timeout>(loop, far, kind));
  if (extra == option::immediate) loop.run(connect_and_run<option::immediate>(loop, far, kind));
}

}  // namespace cost
