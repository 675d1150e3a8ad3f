// Sends messages to an echo server, checks every byte that comes back, and times the round trips.
#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <cordma/cordma.hpp>

#include "examples/program.hpp"

namespace {

struct flags {
  std::string address;
  std::string source;
  std::size_t count = 1000;
  std::size_t size = 64;
};

void print_percentiles(std::vector<double> microseconds) {
  if (microseconds.empty()) return;
  std::ranges::sort(microseconds);
  const auto at = [&](std::size_t per_mille) {
    return microseconds[(microseconds.size() - 1) * per_mille / 1000];
  };
  std::cout << std::fixed << std::setprecision(2) << "round trip: p50 " << at(500) << " us, p99 "
            << at(990) << " us, p99.9 " << at(999) << " us, max " << at(1000) << " us\n";
}

cordma::task<> run(cordma::reactor& reactor, const flags& given) {
  cordma::context context(reactor);
  example::add_transports_for(context, given.address);
  cordma::connection_options options{.source_address = given.source};
  options.max_message_size = std::max(options.max_message_size, given.size);
  auto peer = (co_await context.connect(given.address, options)).value();
  std::cout << "connected to " << peer.peer_address() << ", transport " << peer.transport() << '\n';

  std::minstd_rand random;
  std::vector<std::byte> sent(given.size);
  std::vector<double> microseconds;
  for (std::size_t number = 0; number < given.count; ++number) {
    std::ranges::generate(sent, [&] { return static_cast<std::byte>(random()); });
    const auto start = std::chrono::steady_clock::now();
    (co_await peer.send(sent)).value();
    const auto reply = (co_await peer.recv()).value();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    microseconds.push_back(took.count());
    if (!std::ranges::equal(reply.bytes(), sent)) {
      throw std::runtime_error("reply " + std::to_string(number) + " differs from what was sent");
    }
  }
  (co_await peer.close()).value();
  std::cout << "verified " << given.count << " messages of " << given.size << " bytes\n";
  print_percentiles(std::move(microseconds));
}

}  // namespace

int main(int argc, char** argv) {
  flags given;
  example::program program("Checks and times an echo server.");
  program.option("address", given.address, "The server, such as 192.0.2.1:7471");
  program.option("--count", given.count, "How many messages to send");
  program.option("--size", given.size, "The bytes in each, up to the server's --max-size");
  program.option("--source", given.source, "The local IP address, which picks the device");
  return program.run_task(argc, argv,
                          [&](cordma::reactor& reactor) { return run(reactor, given); });
}
