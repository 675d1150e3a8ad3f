// Serves the blocks of a file with O_DIRECT, from every core, until SIGINT or SIGTERM. Its client
// copies a file in or out. A block moves one-sidedly, and its CRC-32 goes with the call or the
// reply.
#include <boost/crc.hpp>
#include <boost/endian/arithmetic.hpp>
#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <iostream>
#include <vector>

#include <cordma/rpc.hpp>

#include "examples/program.hpp"

namespace {

constexpr std::size_t block_size = 64 << 10;
constexpr std::size_t blocks_at_once = 16;

// Each request, and the reply to a read.
struct label {
  boost::endian::little_uint64_t block;
  boost::endian::little_uint32_t checksum;
};

std::span<const std::byte> bytes_of(const label& given) {
  return std::as_bytes(std::span(&given, 1));
}

label label_in(std::span<const std::byte> bytes) {
  label found{};
  if (bytes.size() != sizeof found) throw std::runtime_error("the message is no block's label");
  std::memcpy(&found, bytes.data(), sizeof found);
  return found;
}

std::uint32_t checksum_of(const cordma::buffer& block) {
  boost::crc_32_type sum;
  sum.process_bytes(block.bytes().data(), block.size());
  return sum.checksum();
}

int open_file(const std::string& path, int flags) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (fd < 0) throw std::system_error(errno, std::generic_category(), path);
  return fd;
}

struct core {
  explicit core(unsigned cpu) : thread(example::any_reactor(), {.cpu = cpu}) {}

  cordma::reactor_thread thread;
  cordma::buffer_pool blocks =
      cordma::buffer_pool::open(thread.context(), block_size, blocks_at_once, {.alignment = 4096})
          .value();
};

// An exception fails the call. The caller's deadline stops each of these waits.
cordma::task<> serve_block(core& here, int fd, std::uint64_t count, bool writes,
                           cordma::rpc::request call) {
  label asked = label_in(call.bytes());
  if (asked.block >= count)
    co_return call.fail("the store has only " + std::to_string(count) + " blocks");
  cordma::reactor& reactor = here.thread.reactor();
  const cordma::buffer block = (co_await here.blocks.take()).value();
  if (writes) {
    (co_await call.read(block)).value();
    if (checksum_of(block) != asked.checksum) co_return call.fail("the checksum is wrong");
    (co_await reactor.write_at(fd, block.bytes(), asked.block * block_size)).value();
  } else {
    const auto size = co_await reactor.read_at(fd, block.bytes(), asked.block * block_size);
    if (size.value() != block_size) co_return call.fail("the store's file has shrunk");
    asked.checksum = checksum_of(block);
    (co_await call.write(block)).value();
  }
  (void)co_await call.reply(bytes_of(asked));
}

cordma::task<> drain_on_signal(cordma::signal_set& signals, cordma::rpc::server& server) {
  (co_await signals.next()).value();
  (void)co_await server.drain();
}

void serve(const std::string& address, const std::string& path) {
  const int fd = open_file(path, O_RDWR | O_DIRECT);
  const std::uint64_t count = std::filesystem::file_size(path) / block_size;
  std::deque<core> cores;
  for (const unsigned cpu : example::usable_cpus()) cores.emplace_back(cpu);
  cordma::reactor_thread& first = cores.front().thread;
  auto server =
      cordma::rpc::server::open(first.context(), address, {.max_message_size = 64}).value();
  for (std::size_t each = 1; each < cores.size(); ++each)
    server.add_context(cores[each].thread.context());
  for (const bool writes : {false, true}) {
    server.on(writes ? "write" : "read", [&, writes](cordma::rpc::request call) {
      core& here = cores[call.context_index()];
      return serve_block(here, fd, count, writes, std::move(call));
    });
  }
  server.on("sync", [&](cordma::rpc::request call) -> cordma::task<> {
    (co_await cores[call.context_index()].thread.reactor().sync(fd)).value();
    (void)co_await call.reply();
  });
  auto signals = cordma::signal_set::open(first.reactor(), {SIGINT, SIGTERM}).value();
  std::cout << "listening on " << server.address() << '\n';
  first.block_on(cordma::when_any(server.run(), drain_on_signal(signals, server)));
  std::cout << "drained\n";
}

struct copy {
  cordma::task<> move_blocks() {
    const cordma::buffer block = context.allocate(block_size).value();
    for (label own{}; next < count;) {
      own.block = next++;
      if (puts) {
        const auto size = co_await reactor.read_at(fd, block.bytes(), own.block * block_size);
        std::ranges::fill(block.bytes().subspan(size.value()), std::byte{0});
        own.checksum = checksum_of(block);
        (co_await store.call("write", bytes_of(own), {.in = block}).timeout(limit)).value();
      } else {
        const auto reply =
            co_await store.call("read", bytes_of(own), {.out = block}).timeout(limit);
        if (label_in(reply.value().bytes()).checksum != checksum_of(block)) {
          throw std::runtime_error("the checksum of a block is wrong");
        }
        (co_await reactor.write_at(fd, block.bytes(), own.block * block_size)).value();
      }
    }
  }

  cordma::task<> run() {
    std::vector<cordma::task<>> movers;
    while (movers.size() < blocks_at_once) movers.push_back(move_blocks());
    co_await cordma::when_all(std::move(movers));
    if (puts) (co_await store.call("sync", {}).timeout(limit)).value();
    std::cout << "copied " << count << " blocks\n";
  }

  cordma::reactor& reactor;
  cordma::context& context;
  cordma::rpc::client store;
  int fd;
  bool puts;
  std::uint64_t count;
  std::chrono::milliseconds limit;
  std::uint64_t next = 0;
};

}  // namespace

int main(int argc, char** argv) {
  std::string command, address, path;
  std::size_t blocks = 1, timeout_ms = 5000;
  example::program program(
      "Serves a file as blocks of 64 KiB, or copies a file to or from the first.");
  program.choice("command", command, {"serve", "put", "get"},
                 "put fills its last block with zeros");
  program.option("address", address, "The server's, such as 192.0.2.1:7471");
  program.option("file", path, "The store, or the client's own file");
  program.option("--blocks", blocks, "How many to get");
  program.option("--timeout-ms", timeout_ms, "How long each call may take");
  return program.run(argc, argv, [&] {
    if (command == "serve") return serve(address, path);
    const auto limit = example::time_limit(timeout_ms);
    const bool puts = command == "put";
    const int fd = open_file(path, puts ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL);
    if (puts) blocks = (std::filesystem::file_size(path) + block_size - 1) / block_size;
    const auto reactor = example::any_reactor();
    cordma::context context(*reactor);
    copy work{*reactor, context, {context, address}, fd, puts, blocks, limit};
    reactor->run(work.run());
  });
}
