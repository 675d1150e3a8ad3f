// A thread-per-core key-value server, on RPC, whose values move one-sidedly. See kv/.
#include <csignal>
#include <deque>
#include <iostream>
#include <string>
#include <vector>

#include <cordma/rpc.hpp>

#include "examples/kv/handlers.hpp"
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

void log_trouble(const cordma::context_event& event) {
  using kind = cordma::context_event::kind;
  if (event.what != kind::client_refused && event.what != kind::connection_failed) return;
  std::cerr << std::string(event.peer_address) + ": " + event.cause.message() + '\n';
}

cordma::task<> drain_on_signal(cordma::signal_set& signals, cordma::rpc::server& server) {
  (co_await signals.next()).value();
  (void)co_await server.drain();
}

void run(const flags& given) {
  const std::vector<unsigned> cpus = example::usable_cpus();
  const std::size_t threads = example::within("--threads", given.threads, 0, 1024);
  const cordma::rpc::server_options options{
      .max_message_size = 1024,
      .max_clients = example::within("--max-clients", given.max_clients, 1, 1'000'000),
      .idle_timeout =
          std::chrono::milliseconds(example::within("--idle-ms", given.idle_ms, 1, 1 << 30))};
  const auto time_limit = example::time_limit(given.timeout_ms);
  kv::store values(example::within("--capacity-mib", given.capacity_mib, 1, 1 << 30) << 20);

  std::deque<cordma::reactor_thread> cores;
  while (cores.size() < (threads != 0 ? threads : cpus.size())) {
    const unsigned cpu = cpus[cores.size() % cpus.size()];
    cores.emplace_back(example::any_reactor(), cordma::reactor_thread_options{.cpu = cpu});
    cores.back().context().on_event(log_trouble);
  }
  cordma::reactor_thread& first = cores.front();
  auto server = cordma::rpc::server::open(first.context(), given.address, options).value();
  for (std::size_t each = 1; each < cores.size(); ++each) server.add_context(cores[each].context());
  kv::add_handlers(server, first.context(), values, time_limit);
  auto signals = cordma::signal_set::open(first.reactor(), {SIGINT, SIGTERM}).value();
  std::cout << "listening on " << server.address() << '\n';
  first.block_on(cordma::when_any(server.run(), drain_on_signal(signals, server)));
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
                 "A request whose value takes longer to move fails");
  program.option("--idle-ms", given.idle_ms,
                 "A client that asks nothing for longer is disconnected");
  return program.run(argc, argv, [&] { run(given); });
}
