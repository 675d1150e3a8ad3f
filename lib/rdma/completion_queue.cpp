#include <cerrno>
#include <utility>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/completion_queue.hpp>

namespace cordma::detail {
namespace {

constexpr unsigned events_per_acknowledgement = 64;  // Each one takes a mutex.

}

result<completion_channel> completion_channel::open(ibv_context& device) {
  completion_channel made;
  made.channel_.reset(::ibv_create_comp_channel(&device));
  if (!made.channel_) return from_errno("ibv_create_comp_channel", errno);
  if (!make_nonblocking(made.descriptor())) return from_errno("fcntl", errno);
  return made;
}

result<> completion_channel::take_event() {
  ibv_cq* queue = nullptr;
  void* owner = nullptr;
  if (::ibv_get_cq_event(native(), &queue, &owner) == 0) {
    static_cast<completion_queue*>(owner)->count_event();
  } else if (errno != EAGAIN && errno != EINTR) {
    return error(errc::device_removed, describe_errno("ibv_get_cq_event", errno));
  }
  return {};
}

result<std::unique_ptr<completion_queue>> completion_queue::open(completion_channel& channel,
                                                                 int entries) {
  std::unique_ptr<completion_queue> made(new completion_queue);
  made->queue_.reset(
      ::ibv_create_cq(channel.native()->context, entries, made.get(), channel.native(), 0));
  if (!made->queue_) return from_pinning_errno("ibv_create_cq", errno);
  return made;
}

// Destroying a queue waits until exactly the events that were taken have been acknowledged.
completion_queue::~completion_queue() {
  if (unacknowledged_ != 0) ::ibv_ack_cq_events(native(), unacknowledged_);
}

result<> completion_queue::arm() {
  const int number = ::ibv_req_notify_cq(native(), 0);
  if (number != 0) return error(errc::device_error, describe_errno("ibv_req_notify_cq", number));
  armed_ = true;
  return {};
}

void completion_queue::count_event() {
  armed_ = false;
  if (++unacknowledged_ == events_per_acknowledgement) {
    ::ibv_ack_cq_events(native(), std::exchange(unacknowledged_, 0));
  }
}

}  // namespace cordma::detail
