// Puts, gets or erases a value on kv_server. It is no coroutine: it blocks on a reactor_thread,
// which keeps the connection going while this thread reads or writes a pipe.
#include <algorithm>
#include <array>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <cordma/cordma.hpp>

#include "examples/kv/client.hpp"
#include "examples/kv/protocol.hpp"
#include "examples/program.hpp"

namespace {

struct flags {
  std::string address;
  std::string command;
  std::string key;
  std::size_t timeout_ms = 5000;
  std::size_t repeat = 1;
};

// It stops once there is more than a value may have, which put() then refuses.
cordma::buffer read_input(cordma::context& context) {
  std::vector<std::byte> bytes;
  while (bytes.size() <= kv::max_value_size) {
    std::array<std::byte, 65536> piece;
    const std::size_t size = std::fread(piece.data(), 1, piece.size(), stdin);
    if (size == 0) break;
    bytes.insert(bytes.end(), piece.begin(), piece.begin() + size);
  }
  if (std::ferror(stdin) != 0) throw std::runtime_error("cannot read the standard input");
  auto value = context.allocate(bytes.size()).value();
  std::ranges::copy(bytes, value.bytes().begin());
  return value;
}

void write_output(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), bytes.size(), 1, stdout) != 1 || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write to the standard output");
  }
}

void run(const flags& given) {
  const auto time_limit = example::time_limit(given.timeout_ms);
  example::within("--repeat", given.repeat, 1, 1'000'000'000);
  cordma::reactor_thread network(example::any_reactor());
  cordma::context& context = network.context();
  const cordma::buffer input = given.command == "put" ? read_input(context) : cordma::buffer();
  kv::client client(context, given.address);

  for (std::size_t round = 0; round < given.repeat; ++round) {
    const auto due = kv::clock::now() + time_limit;
    bool found = true;
    if (given.command == "put") {
      network.block_on(client.put(given.key, input, due));
    } else if (given.command == "erase") {
      found = network.block_on(client.erase(given.key, due));
    } else {
      const auto value = network.block_on(client.get(given.key, due));
      found = value.has_value();
      if (found) write_output(value->bytes);
    }
    if (!found) throw std::runtime_error("there is no key \"" + given.key + '"');
  }
}

}  // namespace

int main(int argc, char** argv) {
  flags given;
  example::program program("Puts, gets or erases a value on kv_server.");
  program.option("address", given.address, "The server, such as 192.0.2.1:7471");
  program.choice("command", given.command, {"put", "get", "erase"},
                 "put reads the value from the standard input, and get prints it");
  program.option("key", given.key, "From 1 to 200 bytes");
  program.option("--timeout-ms", given.timeout_ms, "How long each request may take");
  program.option("--repeat", given.repeat, "How many times to make the request");
  return program.run(argc, argv, [&] { run(given); });
}
