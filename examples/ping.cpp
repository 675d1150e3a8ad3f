// The protocol of rdma-core's rping, which uses send, read and write. In each round the client
// advertises a source, which the server reads, and then a sink, into which it writes that text.
// The server answers each of the two with a message.
#include <boost/endian/buffers.hpp>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <stdexcept>
#include <string>

#include <cordma/cordma.hpp>

#include "examples/program.hpp"

namespace {

constexpr std::size_t largest_ping = 65535;

// Every message has this form, big-endian.
struct advertisement {
  boost::endian::big_uint64_buf_t address;
  boost::endian::big_uint32_buf_t key, size;
};

cordma::task<> tell(cordma::connection& peer, cordma::remote_region region) {
  advertisement wire{};
  wire.address = region.address;
  wire.key = static_cast<std::uint32_t>(region.key);
  wire.size = static_cast<std::uint32_t>(region.length);
  (co_await peer.send(std::as_bytes(std::span(&wire, 1)))).value();
}

cordma::remote_region region_in(const cordma::message& message) {
  advertisement wire{};
  if (message.size() != sizeof wire) throw std::runtime_error("the peer does not speak rping");
  std::memcpy(&wire, message.bytes().data(), sizeof wire);
  return {.address = wire.address.value(), .length = wire.size.value(), .key = wire.key.value()};
}

cordma::task<> serve(cordma::reactor& reactor, std::string address) {
  cordma::context context(reactor);
  auto listener = (co_await context.async_listen(address)).value();
  std::cout << "listening on " << listener.address() << '\n';
  auto peer = (co_await listener.accept()).value();
  const auto text = context.allocate(largest_ping).value();
  for (std::size_t rounds = 0;; ++rounds) {
    auto first = co_await peer.recv();
    if (!first && first.error() == cordma::errc::closed) {
      std::cout << "served " << rounds << " pings\n";
      co_return;
    }
    const cordma::remote_region source = region_in(first.value());
    const cordma::slice ping = text.subslice(0, source.length);
    (co_await peer.read(ping, source)).value();
    co_await tell(peer, {});
    const cordma::remote_region sink = region_in((co_await peer.recv()).value());
    (co_await peer.write(ping, sink)).value();
    co_await tell(peer, {});
  }
}

// Text that differs in each round. rping's server writes back only up to the first zero.
void fill(std::span<std::byte> text, std::size_t round) {
  std::ranges::generate(text, [&] { return static_cast<std::byte>('A' + round++ % 26); });
  text.back() = std::byte{0};
}

cordma::task<> ping(cordma::reactor& reactor, std::string address, std::size_t count,
                    std::size_t size) {
  example::within("--size", size, 1, largest_ping);
  cordma::context context(reactor);
  auto peer = (co_await context.connect(address)).value();
  const auto source = context.allocate(size).value();
  const auto sink = context.allocate(size).value();
  const auto readable = (co_await peer.expose(source, cordma::rights::read)).value();
  const auto writable = (co_await peer.expose(sink, cordma::rights::write)).value();
  for (std::size_t round = 0; round < count; ++round) {
    fill(source.bytes(), round);
    co_await tell(peer, readable.region());
    (co_await peer.recv()).value();
    co_await tell(peer, writable.region());
    (co_await peer.recv()).value();
    if (!std::ranges::equal(source.bytes(), sink.bytes())) {
      throw std::runtime_error("ping " + std::to_string(round) + " came back changed");
    }
  }
  (co_await peer.close()).value();
  std::cout << "verified " << count << " pings of " << size << " bytes\n";
}

}  // namespace

int main(int argc, char** argv) {
  std::string address;
  bool is_server = false;
  std::size_t count = 10;
  std::size_t size = 64;
  example::program program("Speaks the protocol of rping, as its client or its server.");
  program.option("address", address, "The server's address, such as rdma://192.0.2.1:7174");
  program.flag("--server", is_server, "Serve one client, as `rping -s` does");
  program.option("--count", count, "How many pings the client sends");
  program.option("--size", size, "The bytes in each, up to the -S of an rping server");
  return program.run_task(argc, argv, [&](cordma::reactor& reactor) {
    return is_server ? serve(reactor, address) : ping(reactor, address, count, size);
  });
}
