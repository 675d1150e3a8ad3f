// Sends every message back, to any number of clients.
#include <iostream>
#include <string>

#include <cordma/cordma.hpp>

#include "examples/program.hpp"

namespace {

cordma::task<> echo(cordma::connection peer) {
  while (auto message = co_await peer.recv()) {
    auto sent = co_await peer.send(message->bytes());
    if (!sent) break;
  }
}

cordma::task<> serve(cordma::reactor& reactor, std::string address, std::size_t max_size) {
  cordma::context context(reactor);
  example::add_transports_for(context, address);
  auto listener = (co_await context.async_listen(address, {.max_message_size = max_size})).value();
  std::cout << "listening on " << listener.address() << '\n';
  for (;;) {
    auto peer = co_await listener.accept();
    if (!peer && peer.error() == cordma::errc::cancelled) co_return;
    reactor.spawn(echo(std::move(peer).value()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string address;
  std::size_t max_size = cordma::connection_options().max_message_size;
  example::program program("Sends every message back, until SIGINT or SIGTERM.");
  program.option("address", address, "Where to listen, such as 0.0.0.0:7471");
  program.option("--max-size", max_size, "The largest message, in bytes");
  return program.run_task(argc, argv, [&](cordma::reactor& reactor) {
    return example::until_signal(reactor, serve(reactor, address, max_size));
  });
}
