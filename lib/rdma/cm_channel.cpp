#include <cerrno>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/standard_streams.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/cm_channel.hpp>
#include <cordma/lib/rdma/device_registry.hpp>
#include <cordma/lib/rdma/device_reopening.hpp>

namespace cordma::detail {
namespace {

// Reasons for a rejection on InfiniBand and RoCE. iWARP gives an errno instead.
constexpr int nobody_listens = 8;
constexpr int program_refused = 28;

error from_rejection(const cm_event& event) {
  // iWARP drivers differ on the errno of a program's rejection, so only private data identifies
  // one.
  if (event.status == program_refused || (event.status < 0 && !event.private_data.empty())) {
    return rejection(text("the listener said no (", name_and_status(event), ")"),
                     event.private_data);
  }
  if (event.status == nobody_listens || event.status == -ECONNREFUSED) {
    return {errc::refused, text("nobody listens there (", name_and_status(event), ")")};
  }
  return {errc::refused, text("the peer gave up (", name_and_status(event), ")")};
}

}  // namespace

std::string name_and_status(const cm_event& event) {
  if (event.channel_errno != 0) return describe_errno("rdma_get_cm_event", event.channel_errno);
  const char* name = ::rdma_event_str(event.type);
  return event.status < 0 ? describe_errno(name, -event.status)
                          : text(name, ", status ", event.status);
}

error client_gave_up(std::string_view sign) {
  return {errc::closed, text("the client gave up (", sign, ")")};
}

error failure_in(const cm_event& event) {
  if (is_set(event.failure)) return event.failure;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return {errc::unreachable,
              text(name_and_status(event),
                   "; the host must be up, and routed through an interface in `rdma link`")};
    case RDMA_CM_EVENT_UNREACHABLE:
      return {errc::unreachable,
              text(name_and_status(event), "; the host did not answer over RDMA")};
    case RDMA_CM_EVENT_CONNECT_ERROR:
      return {errc::device_error, name_and_status(event)};
    case RDMA_CM_EVENT_REJECTED:
      return from_rejection(event);
    case RDMA_CM_EVENT_DISCONNECTED:
      return {errc::closed, "the peer closed the connection"};
    case RDMA_CM_EVENT_ADDR_CHANGE:
      return {errc::peer_lost,
              "our address has moved to another port of its bond (RDMA_CM_EVENT_ADDR_CHANGE); "
              "connect again"};
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return {errc::device_removed, name_and_status(event)};
    default:
      return {};
  }
}

result<std::shared_ptr<cm_channel>> cm_channel::open() {
  const forks_delayed no_fork;
  const standard_streams_reserved streams;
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
  const forks_delayed no_fork;
  const standard_streams_reserved streams;  // librdmacm opens a new device at its first event.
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
  if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
    const auto reopened = reopen_if_stale(*raw->id);
    event.failure = reopened.error();
    if (reopened) event.reopened = *reopened;
  }
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) forget_removed_device(raw->id->verbs);
  ::rdma_ack_cm_event(raw);
  return event;
}

void cm_channel::fail_handlers() {
  cm_event last{.type = RDMA_CM_EVENT_CONNECT_ERROR, .channel_errno = last_errno_};
  if (last_errno_ == EACCES) last.failure = stale_descriptor("rdma_get_cm_event");
  while (!handlers_.empty()) take_front(handlers_).on_event(last);
}

}  // namespace cordma::detail
