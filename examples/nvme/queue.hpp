// One queue of an NVMe controller, which is one connection. It has one command in flight.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include <cordma/cordma.hpp>

#include "examples/nvme/wire.hpp"

namespace nvme {

class queue {
 public:
  static constexpr std::uint16_t depth = 32;
  static constexpr std::chrono::seconds time_limit{30};

  static cordma::task<queue> open(cordma::context& context, std::string address, std::uint16_t id,
                                  std::uint16_t controller) {
    const queue_request request{0, id, depth, depth - 1, controller};
    const cordma::connection_options options{.max_message_size = sizeof(command),
                                             .private_data = std::as_bytes(std::span(&request, 1))};
    co_return queue((co_await context.connect(address, options)).value());
  }

  // The target may reach the data with those rights until it has answered. Gives the result, and
  // throws if the command fails.
  cordma::task<std::uint64_t> run(const char* name, command request, cordma::slice data = {},
                                  cordma::rights access = {}) {
    cordma::exposure right;
    if (data.size() != 0) {
      right = (co_await peer_.expose(data, access)).value();
      const cordma::remote_region region = right.region();
      request.data = {region.address, static_cast<std::uint32_t>(region.length),
                      static_cast<std::uint32_t>(region.key)};
      if (peer_.info().has_invalidation)
        request.data.type = keyed_data_block::invalidated_by_answer;
    }
    request.id = ++last_id_;
    (co_await peer_.send(std::as_bytes(std::span(&request, 1)))).value();
    const cordma::message answer = (co_await peer_.recv().timeout(time_limit)).value();
    if (answer.invalidated()) ++invalidations_;
    if (data.size() != 0) (co_await right.revoke()).value();

    completion done{};
    if (answer.size() == sizeof done) std::memcpy(&done, answer.bytes().data(), sizeof done);
    if (answer.size() != sizeof done || done.command_id != request.id) {
      throw std::runtime_error("the peer does not speak NVMe over Fabrics");
    }
    if (const unsigned status = done.status_and_phase >> 1 & 0x7ff; status != 0) {
      throw std::runtime_error(std::string("the target refused ") + name + ", with status type " +
                               std::to_string(status >> 8) + " and code " +
                               std::to_string(status & 0xff));
    }
    co_return done.result;
  }

  // How many exposures the target has ended with its answers.
  std::size_t invalidations() const { return invalidations_; }
  cordma::op<void> close() { return peer_.close(); }

 private:
  explicit queue(cordma::connection peer) : peer_(std::move(peer)) {}

  cordma::connection peer_;
  std::uint16_t last_id_ = 0;
  std::size_t invalidations_ = 0;
};

}  // namespace nvme
