#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/cm_event.hpp>

namespace cordma::detail {
namespace {

// Reasons for a rejection on InfiniBand and RoCE. iWARP gives an errno instead.
constexpr int nobody_listens = 8;
constexpr int program_refused = 28;

error from_rejection(const cm_event& event) {
  // Drivers differ on the errno of a program's refusal, so on iWARP only its reason shows one.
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
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return {errc::device_removed, name_and_status(event)};
    default:
      return {};
  }
}

}  // namespace cordma::detail
