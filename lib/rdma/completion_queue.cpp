#include <cerrno>
#include <utility>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/completion_queue.hpp>

namespace cordma::detail {
namespace {

constexpr unsigned events_per_acknowledgement = 64;  // Each one takes a mutex.

std::pair<errc, const char*> diagnose(ibv_wc_status status, std::string_view request) {
  const std::pair too_large{
      errc::message_too_large,
      request == "receive"
          ? "; the peer's message is probably longer than max_message_size on this side, or than "
            "the slice that it is received into"
          : "; the message is probably longer than max_message_size on the peer's side, or than "
            "the slice that it is received into"};
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return {
          errc::peer_lost,
          "; check the link and the peer's host, and if only long messages fail, the MTU of each "
          "interface and switch on the way"};
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return {errc::peer_lost, "; the peer had no receive posted, and limits retries"};
    case IBV_WC_REM_ACCESS_ERR:  // The kernel frees a dead process's windows before its queue
                                 // pairs.
      return {errc::access_denied,
              "; the key, bounds or rights are wrong, or the exposure was revoked, as it is when "
              "the peer's process ends"};
    case IBV_WC_LOC_ACCESS_ERR:
      return {errc::access_denied, "; the peer reached for memory that is not exposed to it"};
    case IBV_WC_LOC_LEN_ERR:
      return too_large;
    // Soft-RoCE reports a receive that is too small with the first two, hardware with the third.
    case IBV_WC_LOC_QP_OP_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
      if (request == "send" || request == "receive") return too_large;
      if (status == IBV_WC_REM_INV_REQ_ERR) {
        return {errc::access_denied, "; the peer does not allow this kind of access"};
      }
      return {errc::device_error, ""};
    case IBV_WC_WR_FLUSH_ERR:
      return {errc::device_error,
              "; the queue pair failed, as it does when the peer makes a forbidden access, "
              "or on Soft-RoCE when our interface is down or has lost its address"};
    default:
      return {errc::device_error, ""};
  }
}

}  // namespace

result<completion_channel> completion_channel::open(ibv_context& device) {
  completion_channel made;
  made.channel_ =
      c_handle<ibv_comp_channel, ibv_destroy_comp_channel>(::ibv_create_comp_channel(&device));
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

result<std::unique_ptr<completion_queue>> completion_queue::open(const completion_channel& channel,
                                                                 int entries, int vector) {
  std::unique_ptr<completion_queue> made(new completion_queue(channel));
  made->queue_.reset(
      ::ibv_create_cq(channel.native()->context, entries, made.get(), channel.native(), vector));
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

error from_completion(const ibv_wc& entry, std::string_view request) {
  const auto [kind, advice] = diagnose(entry.status, request);
  return {kind,
          text("a ", request, " ended with \"", ::ibv_wc_status_str(entry.status), "\" (status ",
               static_cast<int>(entry.status), ", vendor code ", entry.vendor_err, ")", advice)};
}

}  // namespace cordma::detail
