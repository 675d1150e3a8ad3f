#include "bench/perf/styles.hpp"

#include <boost/asio/co_spawn.hpp>

#include <exception>
#include <stdexcept>

namespace bench {

cordma::task<> in_awaitable::run(loop work) const {
  cordma::event ended(reactor);
  std::exception_ptr escaped;
  boost::asio::co_spawn(reactor.get_executor(), std::move(work), [&](std::exception_ptr problem) {
    escaped = std::move(problem);
    ended.set();
  });
  if (const auto waited = co_await ended.wait(); !waited) end.abort();
  (co_await ended.wait().shielded()).value();
  if (escaped) std::rethrow_exception(escaped);
}

cordma::asio_reactor& as_asio_reactor(cordma::reactor& reactor) {
  auto* const found = dynamic_cast<cordma::asio_reactor*>(&reactor);
  if (found == nullptr) {
    throw std::invalid_argument("--style awaitable needs --reactor asio on both sides");
  }
  return *found;
}

}  // namespace bench
