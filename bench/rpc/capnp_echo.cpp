// The same echo on Cap'n Proto's RPC, with a message that is one blob, so that it needs no schema.
#include <kj/string.h>

// Cap'n Proto 0.9 counts on the compiler to derive these from their mirror images, and Clang does
// not.
#ifdef __clang__
namespace kj {
inline bool operator==(const char* left, const StringPtr& right) {
  return StringPtr(left) == right;
}
inline bool operator!=(const char* left, const StringPtr& right) {
  return StringPtr(left) != right;
}
}  // namespace kj
#endif

#include <capnp/ez-rpc.h>
#include <capnp/message.h>

#include <stdexcept>
#include <vector>

#include "bench/rpc/echo_program.hpp"

namespace {

constexpr std::uint64_t interface_id = 0xc0d3a0ec40ec40ec;

capnp::MessageSize room_for(std::size_t bytes) { return {bytes / sizeof(capnp::word) + 4, 0}; }

struct echo_server final : capnp::Capability::Server {
  DispatchCallResult dispatchCall(
      std::uint64_t, std::uint16_t,
      capnp::CallContext<capnp::AnyPointer, capnp::AnyPointer> call) override {
    const capnp::Data::Reader bytes = call.getParams().getAs<capnp::Data>();
    call.getResults(room_for(bytes.size())).setAs<capnp::Data>(bytes);
    return {kj::READY_NOW, false};
  }
};

void serve(const std::string& address) {
  capnp::EzRpcServer server(kj::heap<echo_server>(), address.c_str());
  const unsigned port = server.getPort().wait(server.getWaitScope());
  std::cout << "listening on " << address.substr(0, address.rfind(':') + 1) << port << '\n';
  kj::NEVER_DONE.wait(server.getWaitScope());
}

struct caller {
  kj::Promise<void> keep_calling() {
    auto request = server.typelessRequest(interface_id, 0, room_for(bytes.size()));
    request.setAs<capnp::Data>({bytes.data(), bytes.size()});
    return request.send().then([this](capnp::Response<capnp::AnyPointer>&& reply) {
      if (reply.getAs<capnp::Data>().size() != bytes.size()) {
        throw std::runtime_error("a reply has the wrong size");
      }
      ++calls;
      return pace.goes_on() ? keep_calling() : kj::Promise<void>(kj::READY_NOW);
    });
  }

  capnp::Capability::Client server;
  std::vector<kj::byte> bytes;
  bench::pacer& pace;
  std::uint64_t calls = 0;
};

void call(const bench::echo_job& job) {
  capnp::EzRpcClient client(job.address.c_str());
  auto server = client.getMain();
  server.whenResolved().wait(client.getWaitScope());
  job.measure([&](bench::pacer& pace) {
    caller all{server, std::vector<kj::byte>(job.size, 1), pace};
    auto loops = kj::heapArrayBuilder<kj::Promise<void>>(job.in_flight);
    while (!loops.isFull()) loops.add(all.keep_calling());
    kj::joinPromises(loops.finish()).wait(client.getWaitScope());
    return all.calls;
  });
}

}  // namespace

int main(int argc, char** argv) {
  example::program program("Times an echo on Cap'n Proto " + std::to_string(CAPNP_VERSION_MAJOR) +
                           "." + std::to_string(CAPNP_VERSION_MINOR) + "." +
                           std::to_string(CAPNP_VERSION_MICRO) + ".");
  return bench::run_echo_program(program, argc, argv, serve, call);
}
