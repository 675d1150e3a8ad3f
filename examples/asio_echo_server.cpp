// One io_context, two echo servers in asio::awaitable: one on cordma, one on a plain TCP socket.
#include <boost/asio.hpp>

#include <array>
#include <iostream>
#include <string>

#include <cordma/asio.hpp>

#include "examples/program.hpp"

namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

asio::awaitable<void> echo(cordma::connection peer) {
  while (auto message = co_await peer.recv()) {
    auto sent = co_await peer.send(message->bytes());
    if (!sent) break;
  }
}

asio::awaitable<void> echo(tcp::socket peer) {
  for (std::array<char, 8192> bytes{};;) {
    const std::size_t size = co_await peer.async_read_some(asio::buffer(bytes), asio::deferred);
    co_await asio::async_write(peer, asio::buffer(bytes, size), asio::deferred);
  }
}

asio::awaitable<void> serve(asio::io_context& io, cordma::listener listener) {
  std::cout << "listening on " << listener.address() << '\n';
  for (;;) asio::co_spawn(io, echo((co_await listener.accept()).value()), asio::detached);
}

asio::awaitable<void> serve(asio::io_context& io, tcp::acceptor acceptor) {
  std::cout << "TCP on " << acceptor.local_endpoint() << '\n';
  for (;;) asio::co_spawn(io, echo(co_await acceptor.async_accept(asio::deferred)), asio::detached);
}

void rethrow(const std::exception_ptr& failure) {
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

int main(int argc, char** argv) {
  std::string address;
  std::string tcp_host = "127.0.0.1";
  std::string tcp_port = "7472";
  example::program program("Echoes over cordma and over TCP, until SIGINT or SIGTERM.");
  program.option("address", address, "Where cordma listens, such as 0.0.0.0:7471");
  program.option("--tcp-host", tcp_host, "Where the TCP socket listens");
  program.option("--tcp-port", tcp_port, "Its port");
  return program.run(argc, argv, [&] {
    asio::io_context io;
    cordma::asio_reactor reactor(io);
    cordma::context context(reactor);
    example::add_transports_for(context, address);
    asio::signal_set signals(io, SIGINT, SIGTERM);
    signals.async_wait([&](auto, int) { io.stop(); });
    const tcp::endpoint endpoint = *tcp::resolver(io).resolve(tcp_host, tcp_port).begin();
    asio::co_spawn(io, serve(io, tcp::acceptor(io, endpoint)), rethrow);
    asio::co_spawn(io, serve(io, context.listen(address).value()), rethrow);
    io.run();
  });
}
