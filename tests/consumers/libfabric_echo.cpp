// Uses the transport that is a library of its own.
#include <cordma/libfabric.hpp>

#include "round_trip.hpp"

#if defined(BOOST_ASIO_VERSION) || defined(BOOST_ASIO_DETAIL_CONFIG_HPP)
#error "a header of //:libfabric includes Asio"
#endif

int main() {
  cordma::uring_reactor reactor;
  cordma::context context(reactor);
  cordma::add_libfabric(context).value();
  reactor.run(round_trip(reactor, context, "ofi+tcp://127.0.0.1:0"));
}
