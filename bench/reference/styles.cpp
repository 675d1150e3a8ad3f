#include <array>
#include <future>
#include <stdexcept>
#include <string>

#include <cordma/asio.hpp>

#include "bench/common/pacer.hpp"
#include "bench/common/pattern.hpp"
#include "bench/reference/references.hpp"
#include "bench/reference/run_awaitable.hpp"
#include "bench/reference/two_cores.hpp"

namespace bench {
namespace {

struct server_side {
  // An empty message ends a part, and is sent back.
  template <class Coroutine>
  Coroutine run(cordma::context& context) {
    auto listener = context.listen("shm://127.0.0.1:0").value();
    address.set_value(listener.address());
    auto accepted = co_await listener.accept().timeout(std::chrono::seconds(10));
    cordma::connection& peer = accepted.value();
    const bool echoes = kind == traffic::ping_pong;
    std::uint64_t number = 0;
    while (auto message = co_await peer.recv()) {
      const std::span<const std::byte> bytes = message->bytes();
      if (echoes || bytes.empty()) {
        const auto sent = co_await peer.send(bytes);
        sent.value();
      } else if (!is_message(bytes, message_size, ++number)) {
        throw std::runtime_error("a message has the wrong size or number");
      }
    }
  }

  traffic kind;
  std::promise<std::string> address;
};

struct client_side {
  template <class Coroutine>
  Coroutine run(cordma::context& context) {
    const std::string server = address.get();
    auto connected = co_await context.connect(server);
    cordma::connection& peer = connected.value();
    const bool awaits_replies = kind == traffic::ping_pong;
    std::array<std::byte, message_size> bytes{};
    std::uint64_t number = 0;
    for (const std::chrono::nanoseconds length : {time / 10, time}) {
      const std::uint64_t first = number;
      pacer pace(length);
      do {
        store_word(bytes, ++number);
        const auto sent = co_await peer.send(bytes);
        sent.value();
        if (!awaits_replies) continue;
        const auto reply = co_await peer.recv();
        if (!is_message(reply.value().bytes(), message_size, number)) {
          throw std::runtime_error("a reply has the wrong size or number");
        }
      } while (pace.goes_on());
      const auto sent = co_await peer.send(std::span<const std::byte>());
      sent.value();
      const auto all_arrived = co_await peer.recv();
      all_arrived.value();
      found = {(number - first) * (awaits_replies ? 2 : 1), pace.elapsed()};
    }
  }

  traffic kind;
  std::chrono::nanoseconds time;
  std::future<std::string> address;
  timing found{};
};

// Takes the side over, so that a server that fails breaks its promise to the waiting client.
template <class Side>
Side run_in_style(style chosen, Side side) {
  if (chosen == style::uring_task) {
    cordma::uring_reactor reactor;
    cordma::context context(reactor);
    reactor.run(side.template run<cordma::task<>>(context));
    return side;
  }
  boost::asio::io_context io(1);
  cordma::asio_reactor reactor(io);
  cordma::context context(reactor);
  if (chosen == style::asio_task) {
    reactor.run(side.template run<cordma::task<>>(context));
  } else {
    run_awaitable(io, side.template run<boost::asio::awaitable<void>>(context));
  }
  return side;
}

}  // namespace

timing time_style(style chosen, traffic kind, std::chrono::nanoseconds time) {
  server_side server{kind};
  client_side client{kind, time, server.address.get_future()};
  timing found{};
  run_on_two_cores([&] { run_in_style(chosen, std::move(server)); },
                   [&] { found = run_in_style(chosen, std::move(client)).found; });
  return found;
}

}  // namespace bench
