#include "bench/perf/responders.hpp"

#include <cstring>
#include <stdexcept>

#include <cordma/channel.hpp>

#include "bench/perf/memory_use.hpp"
#include "bench/perf/messages.hpp"

namespace bench {
namespace {

template <class Peer>
cordma::task<> echo(Peer& peer) {
  for (;;) {
    const auto message = co_await peer.recv();
    must(co_await peer.send(message.value().bytes()));
  }
}

template <auto is_right, class Peer>
cordma::task<> count_messages(Peer& peer, std::size_t size, std::uint64_t first) {
  std::uint64_t number = first;
  std::uint64_t wrong = 0;
  for (;; ++number) {
    const auto message = co_await peer.recv();
    if (!message) throw cordma::failure(message.error());
    const std::span<const std::byte> bytes = message->bytes();
    if (bytes.empty()) break;
    if (!is_right(bytes, size, number)) ++wrong;
  }
  const words<2> tally{number - first, wrong};
  co_await send_words(peer, tally);
}

template <class Peer>
cordma::task<> take_stream(Peer& peer, std::size_t size) {
  co_await count_messages<is_pattern>(peer, size, 0);
  co_await count_messages<is_message>(peer, size, first_timed);
}

template <auto is_right>
cordma::task<> count_in_place(cordma::channel& peer, cordma::slice target, std::uint64_t first) {
  words<2> tally{};
  for (;; ++tally[0]) {
    const auto got = co_await peer.recv(target);
    if (got.value().size == 0) break;
    if (!is_right(target.bytes().first(got->size), target.size(), first + tally[0])) ++tally[1];
  }
  co_await send_words(peer, tally);
}

cordma::task<> respond_on_channel(cordma::connection fresh, job wanted, cordma::slice target) {
  auto peer = (co_await cordma::channel::open(std::move(fresh))).value();
  if (wanted.kind == job_kind::ping_pong) {
    co_await echo(peer);
  } else if (wanted.over == layer::channel) {
    co_await take_stream(peer, wanted.size);
  } else {
    co_await count_in_place<is_pattern>(peer, target, 0);
    co_await count_in_place<is_message>(peer, target, first_timed);
  }
}

std::uint64_t carry_out(order given, std::uint64_t pattern, std::span<std::byte> target) {
  switch (given) {
    case order::fill:
      fill_pattern(target, pattern);
      return 0;
    case order::compare:
      return is_pattern(target, target.size(), pattern) ? 1 : 0;
    case order::count: {
      std::uint64_t counter = 0;  // Atomics work in this host's byte order.
      std::memcpy(&counter, target.data(), word_size);
      return counter;
    }
  }
  throw std::runtime_error("the peer gave an order that is not in the protocol");
}

cordma::task<> lend_target(cordma::connection& peer, cordma::slice target, cordma::rights access) {
  const auto exposure = (co_await peer.expose(target, access)).value();
  const auto advertisement = exposure.region().to_bytes();
  (co_await peer.send(advertisement)).value();
  for (;;) {
    const words<2> request = co_await receive_words<2>(peer);
    const words<1> answer{carry_out(static_cast<order>(request[1]), request[0], target.bytes())};
    co_await send_words(peer, answer);
  }
}

cordma::task<> stay_idle(cordma::connection& peer) {
  (co_await peer.recv()).value();
  throw std::runtime_error("the peer sent a message on an idle connection");
}

cordma::task<> report_memory(cordma::connection& peer) {
  for (;;) {
    (co_await peer.recv()).value();
    const memory_use now = own_memory_use();
    const words<3> answer{now.rss, now.pss, now.shared_pss};
    co_await send_words(peer, answer);
  }
}

}  // namespace

cordma::task<> respond(cordma::connection& peer, job wanted, cordma::slice target) {
  if (wanted.over != layer::connection) return respond_on_channel(std::move(peer), wanted, target);
  switch (wanted.kind) {
    case job_kind::ping_pong:
      return echo(peer);
    case job_kind::stream:
      return take_stream(peer, wanted.size);
    case job_kind::write:
      return lend_target(peer, target, cordma::rights::write);
    case job_kind::read:
      return lend_target(peer, target, cordma::rights::read);
    case job_kind::atomics:
      return lend_target(peer, target, cordma::rights::atomic);
    case job_kind::meter:
      return report_memory(peer);
    case job_kind::idle:
      break;
  }
  return stay_idle(peer);
}

}  // namespace bench
