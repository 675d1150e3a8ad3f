// A thread-per-core key-value server, whose clients fetch values by one-sided reads. See kv/.
#include <iostream>
#include <string>
#include <utility>

#include <cordma/cordma.hpp>

#include "examples/kv/protocol.hpp"
#include "examples/kv/server.hpp"
#include "examples/program.hpp"

namespace {

struct flags {
  std::string address;
  std::size_t threads = 0;
  std::size_t capacity_mib = 256;
  std::size_t max_clients = 256;
  std::size_t timeout_ms = 5000;
  std::size_t idle_ms = 60000;
};

cordma::task<> accept_clients(cordma::reactor& reactor, kv::server& server, std::string address) {
  cordma::context context(reactor);
  auto listener = (co_await context.async_listen(address, kv::link_options)).value();
  std::cout << "listening on " << listener.address() << '\n';
  co_await server.accept_from(std::move(listener));
}

void run(const flags& given) {
  kv::server server({
      .threads = example::within("--threads", given.threads, 0, 1024),
      .capacity = example::within("--capacity-mib", given.capacity_mib, 1, 1 << 30) << 20,
      .max_clients = example::within("--max-clients", given.max_clients, 1, 1'000'000),
      .request_time_limit = example::time_limit(given.timeout_ms),
      .idle_time_limit =
          std::chrono::milliseconds(example::within("--idle-ms", given.idle_ms, 1, 1 << 30)),
      .make_reactor = example::any_reactor,
      .log = [](const std::string& line) { std::cerr << line + '\n'; },
  });
  const auto reactor = example::any_reactor();
  reactor->run(example::until_signal(*reactor, accept_clients(*reactor, server, given.address)));
  server.shut_down();
  std::cout << "stopped\n";
}

}  // namespace

int main(int argc, char** argv) {
  flags given;
  example::program program("Keeps values in memory for kv_client, until SIGINT or SIGTERM.");
  program.option("address", given.address, "Where to listen, such as 0.0.0.0:7471");
  program.option("--threads", given.threads, "Threads that serve; 0 is one for each CPU");
  program.option("--capacity-mib", given.capacity_mib, "The memory for keys and values");
  program.option("--max-clients", given.max_clients, "More clients at once are turned away");
  program.option("--timeout-ms", given.timeout_ms,
                 "A client whose request takes longer is dropped");
  program.option("--idle-ms", given.idle_ms, "A client that asks nothing for longer is dropped");
  return program.run(argc, argv, [&] { run(given); });
}
