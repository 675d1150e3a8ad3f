// Owners of an ibv_comp_channel and an ibv_cq, and the errors of failed completions.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>
#include <string_view>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// The descriptor through which armed completion queues wake a sleeper. It must outlive them.
class completion_channel {
 public:
  static result<completion_channel> open(ibv_context& device);

  ibv_comp_channel* native() const { return channel_.get(); }
  int descriptor() const { return channel_->fd; }

  // Takes one event, if there is one, and marks its queue as no longer armed.
  result<> take_event();

 private:
  completion_channel() = default;
  c_handle<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
};

class completion_queue : immovable {
 public:
  static result<std::unique_ptr<completion_queue>> open(completion_channel& channel, int entries);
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
  completion_queue() = default;
  void count_event();

  c_handle<ibv_cq, ibv_destroy_cq> queue_;
  unsigned unacknowledged_ = 0;
  bool armed_ = false;
};

// `request` names what was posted, because a failed completion has no valid opcode.
error from_completion(const ibv_wc& entry, std::string_view request);

}  // namespace cordma::detail
