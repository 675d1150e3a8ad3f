// An echo on cordma's RPC, as ordinary code with default options.
#include <algorithm>
#include <stdexcept>
#include <vector>

#include <cordma/rpc.hpp>

#include "bench/rpc/echo_program.hpp"

namespace {

using namespace cordma;

void serve(const std::string& address) {
  const auto loop = example::any_reactor();
  context home(*loop);
  const buffer source = home.allocate(2 << 20).value();
  std::ranges::fill(source.bytes(), std::byte{1});
  auto blocks = buffer_pool::open(home, 2 << 20, 2).value();
  auto server = rpc::server::open(home, address).value();
  server.on("bytes", [](rpc::request call) -> task<> { (void)co_await call.reply(call.bytes()); });
  server.on("slices", [&](rpc::request call) -> task<> {
    const buffer block = (co_await blocks.take()).value();
    (co_await call.read(block.subslice(0, call.in_size()))).value();
    (co_await call.write(block.subslice(0, call.in_size()))).value();
    (void)co_await call.reply();
  });
  server.on("out", [&](rpc::request call) -> task<> {
    (co_await call.write(source.subslice(0, call.out_size()))).value();
    (void)co_await call.reply();
  });
  std::cout << "listening on " << server.address() << '\n';
  loop->run(server.run());
}

task<> keep_calling(rpc::client& server, std::string method, std::span<const std::byte> request,
                    rpc::call_data data, bench::pacer& pace, std::uint64_t& calls) {
  do {
    const auto reply = co_await server.call(method, request, data);
    if (reply.value().bytes().size() != request.size() || reply->written() != data.out.size()) {
      throw std::runtime_error("a reply has the wrong size");
    }
    ++calls;
  } while (pace.goes_on());
}

void call(const bench::echo_job& job, const std::string& method) {
  const auto loop = example::any_reactor();
  context home(*loop);
  rpc::client server(home, job.address);
  const std::vector<std::byte> request(method == "bytes" ? job.size : 0, std::byte{1});
  const buffer in = home.allocate(job.size).value(), out = home.allocate(job.size).value();
  std::ranges::fill(in.bytes(), std::byte{1});
  const rpc::call_data data{method == "slices" ? slice(in) : slice(),
                            method != "bytes" ? slice(out) : slice()};
  job.measure([&](bench::pacer& pace) {
    std::uint64_t calls = 0;
    std::vector<task<>> callers;
    while (callers.size() < job.in_flight) {
      callers.push_back(keep_calling(server, method, request, data, pace, calls));
    }
    loop->run(when_all(std::move(callers)));
    return calls;
  });
}

}  // namespace

int main(int argc, char** argv) {
  std::string method = "bytes";
  example::program program("Times an echo on cordma's RPC.");
  program.choice("--as", method, {"bytes", "slices", "out"},
                 "In the request and the reply; in `in` and `out`; or only in `out`");
  return bench::run_echo_program(program, argc, argv, serve,
                                 [&](const bench::echo_job& job) { call(job, method); });
}
