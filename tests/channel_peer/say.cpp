// For scripts that test a server with bad input: sends the given messages, and prints the answers.
#include <iostream>
#include <sstream>
#include <string>

#include <cordma/channel.hpp>

#include "examples/program.hpp"

namespace {

cordma::task<> say(cordma::reactor& reactor, std::string address, std::string messages) {
  cordma::context context(reactor);
  auto dialed = (co_await context.connect(address)).value();
  auto peer = (co_await cordma::channel::open(std::move(dialed))).value();
  std::istringstream parts(messages);
  // The server may close at any point, and its answer counts all the same.
  for (std::string text; std::getline(parts, text, '|');) {
    (void)co_await peer.send(std::as_bytes(std::span(text)));
  }
  (void)co_await peer.shutdown_send();
  while (const auto answer = co_await peer.recv()) {
    std::cout.write(reinterpret_cast<const char*>(answer->bytes().data()),
                    std::ssize(answer->bytes()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string address, messages;
  example::program program("Sends messages over a channel, and prints what comes back.");
  program.option("address", address, "The server");
  program.option("messages", messages, "Their texts, with | between them");
  return program.run_task(
      argc, argv, [&](cordma::reactor& reactor) { return say(reactor, address, messages); });
}
