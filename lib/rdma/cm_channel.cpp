#include <cerrno>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/cm_channel.hpp>
#include <cordma/lib/rdma/device_registry.hpp>
#include <cordma/lib/rdma/listing.hpp>

namespace cordma::detail {

result<std::shared_ptr<cm_channel>> cm_channel::open() {
  if (auto spare = require_spare_descriptors(); !spare) return spare.error();
  auto made = std::make_shared<cm_channel>();
  made->channel_.reset(::rdma_create_event_channel());
  const int number = errno;
  if (!made->channel_ && is_shortage(number))
    return from_errno("rdma_create_event_channel", number);
  if (auto present = require_device(); !present) return present.error();
  if (!made->channel_) {
    return error(errc::no_device, text(describe_errno("rdma_create_event_channel", number),
                                       "; /dev/infiniband/rdma_cm comes with `modprobe rdma_ucm`"));
  }
  if (!make_nonblocking(made->descriptor())) return from_errno("fcntl", errno);
  made->own_descriptor_.emplace(made->descriptor());
  return made;
}

std::optional<cm_event> cm_channel::take_event() {
  const std::lock_guard lock(taking_);
  rdma_cm_event* raw = nullptr;
  last_errno_ = ::rdma_get_cm_event(native(), &raw) == 0 ? 0 : errno;
  const bool failed = last_errno_ != 0 && last_errno_ != EAGAIN && last_errno_ != EINTR;
  failures_in_a_row_ = failed ? failures_in_a_row_ + 1 : 0;
  if (raw == nullptr) return std::nullopt;
  const bool is_request = raw->event == RDMA_CM_EVENT_CONNECT_REQUEST;
  const rdma_conn_param& offer = raw->param.conn;
  cm_event event{
      .type = raw->event,
      .status = raw->status,
      .handler = static_cast<cm_handler*>((is_request ? raw->listen_id : raw->id)->context),
      .reads_issued = offer.initiator_depth,
      .reads_served = offer.responder_resources,
  };
  if (const auto* data = static_cast<const std::byte*>(offer.private_data)) {
    event.private_data.assign(data, data + offer.private_data_len);
  }
  if (is_request) event.request = cm_id(shared_from_this(), raw->id);
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) forget_removed_device(raw->id->verbs);
  ::rdma_ack_cm_event(raw);
  return event;
}

void cm_channel::fail_handlers() {
  cm_event last{.type = RDMA_CM_EVENT_CONNECT_ERROR, .channel_errno = last_errno_};
  while (!handlers_.empty()) take_front(handlers_).on_event(last);
}

}  // namespace cordma::detail
