#include <boost/asio/deferred.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include <array>
#include <stdexcept>

#include "bench/common/pacer.hpp"
#include "bench/common/pattern.hpp"
#include "bench/reference/references.hpp"
#include "bench/reference/run_awaitable.hpp"
#include "bench/reference/two_cores.hpp"

namespace bench {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

// Each coroutine owns its socket, so that its end shows at the other.
asio::awaitable<void> echo(tcp::socket peer) {
  try {
    for (std::array<std::byte, message_size> bytes{};;) {
      co_await asio::async_read(peer, asio::buffer(bytes), asio::deferred);
      co_await asio::async_write(peer, asio::buffer(bytes), asio::deferred);
    }
  } catch (const boost::system::system_error& problem) {
    if (problem.code() != asio::error::eof) throw;
  }
}

asio::awaitable<void> ping(tcp::socket peer, std::chrono::nanoseconds time, timing& found) {
  std::array<std::byte, message_size> sent{}, reply{};
  for (const std::chrono::nanoseconds length : {time / 10, time}) {
    std::uint64_t number = 0;
    pacer pace(length);
    do {
      store_word(sent, ++number);
      co_await asio::async_write(peer, asio::buffer(sent), asio::deferred);
      co_await asio::async_read(peer, asio::buffer(reply), asio::deferred);
      if (load_word(reply) != number) throw std::runtime_error("a reply has the wrong number");
    } while (pace.goes_on());
    found = {2 * number, pace.elapsed()};
  }
}

}  // namespace

timing time_asio_tcp(std::chrono::nanoseconds time) {
  asio::io_context server_io(1), client_io(1);
  tcp::acceptor acceptor(server_io, {asio::ip::address_v4::loopback(), 0});
  tcp::socket client(client_io);
  client.connect(acceptor.local_endpoint());
  tcp::socket server = acceptor.accept();
  client.set_option(tcp::no_delay(true));
  server.set_option(tcp::no_delay(true));

  timing found{};
  run_on_two_cores([&] { run_awaitable(server_io, echo(std::move(server))); },
                   [&] { run_awaitable(client_io, ping(std::move(client), time, found)); });
  return found;
}

}  // namespace bench
