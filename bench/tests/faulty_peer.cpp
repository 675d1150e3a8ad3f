// For the tests of cordma-perf: a relay that spoils data, or a client that says what it is told to.
#include <iostream>
#include <stdexcept>
#include <string>

#include <cordma/cordma.hpp>

#include "bench/perf/dial.hpp"
#include "bench/perf/job.hpp"
#include "bench/perf/messages.hpp"
#include "examples/program.hpp"

namespace {

using namespace bench;

struct flags {
  std::string server, listen_on, spoil = "nothing", ask, say;
};

// Flips one bit: in the warm-up of the last byte, which only a full check sees, and in the timed
// part of the first.
void spoil(const flags& given, std::uint64_t number, std::span<std::byte> bytes) {
  if (given.spoil == "warm-up" && number < first_timed) bytes.back() ^= std::byte{1};
  if (given.spoil == "timed" && number >= first_timed) bytes.front() ^= std::byte{1};
}

cordma::task<> pass_on_reply(cordma::connection& server, cordma::connection& client) {
  const auto reply = (co_await server.recv()).value();
  (co_await client.send(reply.bytes())).value();
}

cordma::task<> relay_messages(const flags& given, job wanted, cordma::connection& client,
                              cordma::connection& server) {
  while (auto message = co_await client.recv()) {
    std::vector<std::byte> bytes(message->bytes().begin(), message->bytes().end());
    if (!bytes.empty()) spoil(given, load_word(bytes), bytes);
    (co_await server.send(bytes)).value();
    if (bytes.empty() || wanted.kind == job_kind::ping_pong) co_await pass_on_reply(server, client);
  }
}

// The client works on a copy of the target, and each of its requests brings the two into line.
cordma::task<> relay_memory(const flags& given, job wanted, cordma::slice copy,
                            cordma::connection& client, cordma::connection& server) {
  using cordma::rights;
  const auto advertisement = (co_await server.recv()).value();
  const auto target = cordma::remote_region::from_bytes(advertisement.bytes()).value();
  const auto exposure =
      (co_await client.expose(copy, rights::read | rights::write | rights::atomic)).value();
  const auto own_advertisement = exposure.region().to_bytes();
  (co_await client.send(own_advertisement)).value();
  std::uint64_t added = 0;
  while (auto request = co_await client.recv()) {
    const std::uint64_t number = load_word(request->bytes());
    if (wanted.kind != job_kind::read) spoil(given, number, copy.bytes());
    if (wanted.kind == job_kind::write) (co_await server.write(copy, target)).value();
    if (wanted.kind == job_kind::atomics) {
      const std::uint64_t counter = load_word(copy.bytes());
      (co_await server.fetch_add(target, counter - added)).value();
      added = counter;
    }
    (co_await server.send(request->bytes())).value();
    const auto answer = (co_await server.recv()).value();
    if (wanted.kind == job_kind::read) {
      (co_await server.read(copy, target)).value();
      spoil(given, number, copy.bytes());
    }
    (co_await client.send(answer.bytes())).value();
  }
}

cordma::task<> relay(cordma::reactor& reactor, const flags& given) {
  cordma::context context(reactor);
  auto listener = context.listen(given.listen_on).value();
  std::cout << "listening on " << listener.address() << '\n';
  const std::string any_source;
  for (;;) {
    auto request = (co_await listener.next_request()).value();
    const job wanted = read_job(request.private_data());
    auto server = co_await dial(context, given.server, any_source, wanted);
    cordma::connection_options options = options_for(wanted);
    options.private_data = bytes_of(greeting);
    auto client = (co_await request.accept(options)).value();
    if (is_one_sided(wanted.kind)) {
      const auto copy = context.allocate(wanted.size).value();
      co_await relay_memory(given, wanted, copy, client, server);
    } else {
      co_await relay_messages(given, wanted, client, server);
    }
  }
}

// Throws what the server does about it.
cordma::task<> ask_and_say(cordma::reactor& reactor, const flags& given) {
  cordma::context context(reactor);
  auto server = co_await context.connect(given.server, {.private_data = bytes_of(given.ask)});
  if (!server) throw std::runtime_error("rejected: " + text_of(server.error().private_data()));
  (co_await server->send(bytes_of(given.say))).value();
  for (;;) (co_await server->recv()).value();
}

}  // namespace

int main(int argc, char** argv) {
  flags given;
  example::program program("Misbehaves towards cordma-perf.");
  program.option("server", given.server, "A cordma-perf server");
  program.option("--relay", given.listen_on, "Listen here, and pass clients on, one at a time");
  program.choice("--spoil", given.spoil, {"nothing", "warm-up", "timed"}, "What the relay spoils");
  program.option("--ask", given.ask, "Without --relay: the job to ask for");
  program.option("--say", given.say, "And the message to send then");
  return program.run_task(argc, argv, [&](cordma::reactor& reactor) {
    return given.listen_on.empty() ? ask_and_say(reactor, given) : relay(reactor, given);
  });
}
