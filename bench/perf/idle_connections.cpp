#include "bench/perf/idle_connections.hpp"

#include <algorithm>
#include <stdexcept>

#include "bench/perf/dial.hpp"
#include "bench/perf/memory_use.hpp"
#include "bench/perf/messages.hpp"

namespace bench {
namespace {

struct census {
  memory_use client, server;
  std::uint64_t host_shared;
};

cordma::task<census> take_census(cordma::connection& meter) {
  (co_await meter.send(std::span<const std::byte>())).value();
  const words<3> server = co_await receive_words<3>(meter);
  co_return census{own_memory_use(), {server[0], server[1], server[2]}, host_shared_memory()};
}

idle_cost cost_between(const census& before, const census& after, double seconds, double count,
                       bool shares_host) {
  const auto each = [&](std::uint64_t from, std::uint64_t to) {
    return (static_cast<double>(to) - static_cast<double>(from)) / count;
  };
  idle_cost cost{
      seconds / count,
      {each(before.client.rss, after.client.rss), each(before.client.pss, after.client.pss)},
      {each(before.server.rss, after.server.rss), each(before.server.pss, after.server.pss)}};
  if (shares_host) {
    const double touched = each(before.client.shared_pss, after.client.shared_pss) +
                           each(before.server.shared_pss, after.server.shared_pss);
    cost.untouched_shared_bytes =
        std::max(0.0, each(before.host_shared, after.host_shared) - touched);
  }
  return cost;
}

cordma::task<> wait_idly(cordma::connection peer, std::shared_ptr<std::string> first_loss) {
  const auto message = co_await peer.recv();
  if (first_loss->empty()) *first_loss = message ? "a message came" : message.error().message();
}

}  // namespace

cordma::task<idle_cost> idle_connections::open(cordma::context& context, const plan& given,
                                               progress& shown) {
  // This first connection also pays for what a transport sets up only once.
  auto meter = co_await dial(context, given.address, given.source, {job_kind::meter});
  const census before = co_await take_census(meter);
  const auto count = static_cast<double>(given.idle_connections);
  const std::string step = "opening idle connections";
  const clock::time_point start = clock::now();
  for (std::size_t opened = 0; opened < given.idle_connections; ++opened) {
    shown.report(step, static_cast<double>(opened) / count);
    auto peer = co_await dial(context, given.address, given.source, {job_kind::idle});
    waiters_.spawn(wait_idly(std::move(peer), first_loss_));
  }
  (co_await reactor_.schedule()).value();  // The last waiter starts.
  const std::chrono::duration<double> took = clock::now() - start;
  const census after = co_await take_census(meter);
  co_return cost_between(before, after, took.count(), count, meter.transport() == "shm");
}

void idle_connections::check_all_are_open() const {
  if (!first_loss_->empty()) throw std::runtime_error("an idle connection ended: " + *first_loss_);
}

}  // namespace bench
