#include "bench/perf/server.hpp"

#include <iostream>
#include <stdexcept>

#include "bench/common/units.hpp"
#include "bench/perf/job.hpp"
#include "bench/perf/responders.hpp"
#include "examples/program.hpp"

namespace bench {
namespace {

// Keeps all clients together from asking for more memory than the server was given.
class memory_claim {
 public:
  memory_claim(std::size_t& unclaimed, job wanted) : unclaimed_(unclaimed), size_(cost_of(wanted)) {
    if (size_ > unclaimed) {
      throw std::invalid_argument("a connection needs " + size_text(size_) +
                                  ", which is more than is left of the server's --max-memory");
    }
    unclaimed -= size_;
  }
  memory_claim(const memory_claim&) = delete;
  memory_claim& operator=(const memory_claim&) = delete;
  ~memory_claim() { unclaimed_ += size_; }

 private:
  // Room for the messages that wait, and as much again for those that are lent or being sent.
  static std::size_t cost_of(job wanted) {
    const cordma::connection_options options = options_for(wanted);
    return 2 * options.max_message_size * options.recv_depth + wanted.size;
  }

  std::size_t& unclaimed_;
  std::size_t size_;
};

cordma::task<> serve_client(cordma::reactor& reactor, cordma::context& context,
                            cordma::connection_request request, std::size_t& unclaimed) {
  try {
    const job wanted = read_job(request.private_data());
    const memory_claim claim(unclaimed, wanted);
    if (wanted.way == style::awaitable) as_asio_reactor(reactor);
    job_end own;
    if (needs_target(wanted)) own.registered = context.allocate(wanted.size).value();
    cordma::connection_options options = options_for(wanted);
    options.private_data = bytes_of(greeting);
    own.plain = (co_await request.accept(options)).value();
    if (wanted.uses_channel()) {
      own.framed = (co_await cordma::channel::open(std::move(own.plain))).value();
    }
    co_await respond(reactor, own, wanted);
  } catch (const std::exception& problem) {
    const auto* failure = dynamic_cast<const cordma::failure*>(&problem);
    if (failure != nullptr &&
        (failure->cause() == cordma::errc::closed || failure->cause() == cordma::errc::cancelled)) {
      co_return;
    }
    std::cerr << "dropped a client: " << problem.what() << '\n';
    request.reject(bytes_of(problem.what()));  // It has no effect on a client that was accepted.
  }
}

}  // namespace

cordma::task<> serve(cordma::reactor& reactor, const plan& given) {
  cordma::context context(reactor, given.context);
  example::add_transports_for(context, given.address);
  auto listener = context.listen(given.address).value();
  std::cout << "listening on " << listener.address() << '\n';

  std::size_t unclaimed = given.max_memory;
  cordma::task_group clients(reactor);
  auto request = co_await listener.next_request();
  while (request) {
    clients.spawn(serve_client(reactor, context, std::move(*request), unclaimed));
    request = co_await listener.next_request();
  }
  clients.request_stop();
  co_await clients.join();
  if (request.error() != cordma::errc::cancelled) throw cordma::failure(request.error());
}

}  // namespace bench
