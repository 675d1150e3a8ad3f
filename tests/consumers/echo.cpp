// Uses cordma alone, and includes each of its headers.
#include <cordma/channel.hpp>
#include <cordma/cordma.hpp>
#include <cordma/device.hpp>
#include <cordma/mesh.hpp>
#include <cordma/packet_port.hpp>
#include <cordma/rpc.hpp>

#include "round_trip.hpp"

#if defined(BOOST_ASIO_VERSION) || defined(BOOST_ASIO_DETAIL_CONFIG_HPP)
#error "a header of //:cordma includes Asio"
#endif

int main() {
  cordma::uring_reactor reactor;
  cordma::context context(reactor);
  reactor.run(round_trip(reactor, context, "shm://127.0.0.1:0"));
}
