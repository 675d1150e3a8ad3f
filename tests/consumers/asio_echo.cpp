// Uses cordma on an io_context.
#include <cordma/asio.hpp>

#include "round_trip.hpp"

int main() {
  boost::asio::io_context io;
  cordma::asio_reactor reactor(io);
  cordma::context context(reactor);
  reactor.spawn(round_trip(reactor, context, "shm://127.0.0.1:0"));
  io.run();
}
