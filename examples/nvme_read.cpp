// A host of NVMe over Fabrics. It connects to a target such as Linux's nvmet-rdma, identifies a
// namespace, and reads its first blocks. With --write it first overwrites them, and compares.
#include <boost/crc.hpp>

#include <algorithm>
#include <cstring>
#include <iomanip>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>

#include <cordma/cordma.hpp>

#include "examples/nvme/queue.hpp"
#include "examples/program.hpp"

namespace {

using cordma::rights;
using nvme::opcode;

constexpr std::size_t identity_size = 4096;
constexpr std::size_t longest_transfer = 64 << 10;
constexpr std::size_t longest_name = 223;
constexpr std::uint16_t any_controller = 0xffff;

struct request {
  std::string address;
  std::string subsystem;
  std::string host = "nqn.2014-08.org.nvmexpress:uuid:5f0c8f5e-6f1d-4d3c-9a57-0c6f72646d61";
  std::size_t namespace_id = 1;
  std::size_t blocks = 256;
  bool writes = false;
};

struct geometry {
  std::uint64_t blocks;
  std::size_t block_size;
};

template <class Wire>
Wire load(const cordma::buffer& from) {
  Wire wire{};
  std::memcpy(&wire, from.bytes().data(), sizeof wire);
  return wire;
}

std::string printable(std::span<const char> padded) {
  std::string text(padded.begin(), padded.end());
  std::ranges::replace_if(text, [](char each) { return each < ' ' || each > '~'; }, ' ');
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Gives the controller's id.
cordma::task<std::uint16_t> join(cordma::context& context, nvme::queue& queue, std::uint16_t id,
                                 std::uint16_t controller, const request& wanted) {
  nvme::connect_data data{.controller_id = controller};
  wanted.subsystem.copy(data.subsystem.data(), longest_name);
  wanted.host.copy(data.host.data(), longest_name);
  const cordma::buffer memory = context.allocate(sizeof data).value();
  std::memcpy(memory.bytes().data(), &data, sizeof data);
  const nvme::command connect{.operation = opcode::fabrics,
                              .subject = nvme::connect,
                              .words = {std::uint32_t{id} << 16, nvme::queue::depth - 1}};
  co_return co_await queue.run("to connect to that subsystem", connect, memory, rights::read);
}

cordma::task<> enable(cordma::reactor& reactor, nvme::queue& admin) {
  constexpr std::uint32_t configuration_at = 0x14, status_at = 0x1c, queue_count_feature = 7;
  constexpr std::uint32_t enabled = 4 << 20 | 6 << 16 | 1;  // with entries of 16 and 64 bytes
  const nvme::command configure{.operation = opcode::fabrics,
                                .subject = nvme::set_property,
                                .words = {0, configuration_at, enabled}};
  const nvme::command ask{
      .operation = opcode::fabrics, .subject = nvme::get_property, .words = {0, status_at}};
  const nvme::command one_queue{.operation = opcode::set_features, .words = {queue_count_feature}};
  co_await admin.run("to enable its controller", configure);
  const auto deadline = std::chrono::steady_clock::now() + nvme::queue::time_limit;
  for (;;) {
    const std::uint64_t status = co_await admin.run("to give its status", ask);
    if (status % 2 == 1) break;
    (co_await reactor.sleep_for(std::chrono::milliseconds(10)).deadline(deadline)).value();
  }
  co_await admin.run("to give a queue", one_queue);
}

cordma::task<geometry> identify(cordma::context& context, nvme::queue& admin, std::uint32_t id) {
  const cordma::buffer page = context.allocate(identity_size).value();
  const nvme::command of_controller{.operation = opcode::identify, .words = {1}};
  const nvme::command of_namespace{.operation = opcode::identify, .subject = id};
  co_await admin.run("to identify itself", of_controller, page, rights::write);
  const auto controller = load<nvme::controller_identity>(page);
  co_await admin.run("to identify that namespace", of_namespace, page, rights::write);
  const auto space = load<nvme::namespace_identity>(page);
  if (space.blocks == 0) throw std::runtime_error("the subsystem has no such namespace");
  const auto& format = space.formats[space.format_in_use % space.formats.size()];
  if (format.size_exponent < 9 || format.size_exponent > 16 || format.metadata_size != 0) {
    throw std::runtime_error("only blocks of 512 bytes to 64 KiB with no metadata are supported");
  }
  const geometry found{space.blocks, std::size_t{1} << format.size_exponent};
  std::cout << printable(controller.model) << " (" << printable(controller.serial_number)
            << "), namespace " << id << ": " << found.blocks << " blocks of " << found.block_size
            << " bytes\n";
  co_return found;
}

// Gives the checksum of the blocks. Those that it writes are random.
cordma::task<std::uint32_t> transfer(cordma::context& context, nvme::queue& io, opcode operation,
                                     const request& wanted, std::size_t block_size) {
  const bool writes = operation == opcode::write;
  const cordma::buffer memory = context.allocate(longest_transfer).value();
  std::minstd_rand noise(std::random_device{}());
  boost::crc_32_type checksum;
  for (std::uint64_t first = 0; first != wanted.blocks;) {
    const std::size_t count = std::min(wanted.blocks - first, longest_transfer / block_size);
    const cordma::slice data = memory.subslice(0, count * block_size);
    if (writes)
      std::ranges::generate(data.bytes(), [&] { return static_cast<std::byte>(noise()); });
    const nvme::command move{
        .operation = operation,
        .subject = static_cast<std::uint32_t>(wanted.namespace_id),
        .words = {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(first >> 32),
                  static_cast<std::uint32_t>(count - 1)}};
    const char* const name = writes ? "to write" : "to read";
    co_await io.run(name, move, data, writes ? rights::read : rights::write);
    checksum.process_bytes(data.bytes().data(), data.size());
    first += count;
  }
  co_return checksum.checksum();
}

cordma::task<> run(cordma::reactor& reactor, request wanted) {
  example::within("--namespace", wanted.namespace_id, 1, UINT32_MAX - 1);
  example::within("the length of the subsystem's name", wanted.subsystem.size(), 1, longest_name);
  example::within("the length of --host", wanted.host.size(), 1, longest_name);
  cordma::context context(reactor);
  nvme::queue admin = co_await nvme::queue::open(context, wanted.address, 0, any_controller);
  const std::uint16_t controller = co_await join(context, admin, 0, any_controller, wanted);
  co_await enable(reactor, admin);
  const geometry disk =
      co_await identify(context, admin, static_cast<std::uint32_t>(wanted.namespace_id));
  example::within("--blocks", wanted.blocks, 1, disk.blocks);

  nvme::queue io = co_await nvme::queue::open(context, wanted.address, 1, controller);
  co_await join(context, io, 1, controller, wanted);
  std::uint32_t written = 0;
  if (wanted.writes)
    written = co_await transfer(context, io, opcode::write, wanted, disk.block_size);
  const std::uint32_t read = co_await transfer(context, io, opcode::read, wanted, disk.block_size);
  if (wanted.writes && read != written) throw std::runtime_error("the blocks came back changed");
  (co_await io.close()).value();
  (co_await admin.close()).value();
  std::cout << (wanted.writes ? "wrote and read back " : "read ") << wanted.blocks
            << " blocks, CRC-32 " << std::hex << std::setfill('0') << std::setw(8) << read
            << std::dec << "; the target invalidated " << io.invalidations() << " exposures\n";
}

}  // namespace

int main(int argc, char** argv) {
  request wanted;
  example::program program("Reads the first blocks of a namespace of an NVMe over Fabrics target.");
  program.option("address", wanted.address, "The target's address, such as rdma://192.0.2.1:4420");
  program.option("subsystem", wanted.subsystem, "The subsystem's qualified name (NQN)");
  program.option("--host", wanted.host, "This host's qualified name");
  program.option("--namespace", wanted.namespace_id, "The namespace's number");
  program.option("--blocks", wanted.blocks, "How many blocks to read");
  program.flag("--write", wanted.writes, "First OVERWRITE those blocks with random bytes");
  return program.run_task(argc, argv,
                          [&](cordma::reactor& reactor) { return run(reactor, wanted); });
}
