// Owners of an ibv_comp_channel and an ibv_cq, and the errors of failed completions.
#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/base/immediate_value.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// The descriptor through which armed completion queues wake a sleeper. A copy is the same channel.
class completion_channel {
 public:
  static result<completion_channel> open(ibv_context& device);

  ibv_comp_channel* native() const { return channel_.get(); }
  int descriptor() const { return channel_->fd; }

  // Takes one event, if there is one, and marks its queue as no longer armed.
  result<> take_event();

 private:
  completion_channel() = default;
  std::shared_ptr<ibv_comp_channel> channel_;
};

class completion_queue : immovable {
 public:
  static result<std::unique_ptr<completion_queue>> open(const completion_channel& channel,
                                                        int entries, int vector);
  ~completion_queue();

  ibv_cq* native() const { return queue_.get(); }

  // The number of entries written, or a negative number on failure.
  int poll(std::span<ibv_wc> entries) {
    return ::ibv_poll_cq(native(), static_cast<int>(entries.size()), entries.data());
  }

  // Requests an event for the next completion. Earlier completions raise none, so poll again.
  result<> arm();
  bool armed() const { return armed_; }

 private:
  friend completion_channel;
  explicit completion_queue(completion_channel channel) : channel_(std::move(channel)) {}
  void count_event();

  completion_channel channel_;
  c_handle<ibv_cq, ibv_destroy_cq> queue_;
  unsigned unacknowledged_ = 0;
  bool armed_ = false;
};

// On any device; device_traits has those of one.
inline constexpr unsigned any_invalidation_flag = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;

// For a receive that succeeded.
inline immediate_value immediate_in(const ibv_wc& entry, unsigned invalidation_flags) {
  if ((entry.wc_flags & IBV_WC_WITH_IMM) != 0) return be32toh(entry.imm_data);
  if ((entry.wc_flags & invalidation_flags) == 0) return {};
  return immediate_value::invalidating(entry.invalidated_rkey);
}

// `request` names what was posted, because a failed completion has no valid opcode.
error from_completion(const ibv_wc& entry, std::string_view request);

}  // namespace cordma::detail
