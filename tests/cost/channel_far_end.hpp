#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <cordma/lib/channel/protocol.hpp>

#include "tests/cost/workloads.hpp"
#include "tests/raw_verbs/raw_end.hpp"

namespace cost {

// The far end's part of a channel with the default options. Like a channel in a loop, it sends one
// message alone and then a bundle.
class channel_far_end {
 public:
  static constexpr std::uint32_t frame_size = 8192;
  static constexpr std::uint32_t slots = 64;  // for each direction
  static constexpr std::size_t memory_size = std::size_t{2} * slots * frame_size;

  channel_far_end(test::raw_end& end, workload kind) : end_(end), kind_(kind) {}

  void catch_up();
  std::uint64_t received() const { return received_; }

 private:
  void take_in(std::span<const std::byte> frame);
  void send_frame(cordma::detail::frame_kind kind, std::span<const std::byte> body);
  void send(std::span<const std::byte> head, std::span<const std::byte> tail);

  test::raw_end& end_;
  workload kind_;
  std::optional<cordma::detail::channel_protocol> protocol_;
  std::uint64_t receives_posted_ = 0, frames_received_ = 0, frames_sent_ = 0;
  std::uint64_t received_ = 0, sent_ = 0;
  bool is_in_run_ = false;
};

}  // namespace cost
