#include <sys/eventfd.h>

#include <cerrno>
#include <optional>
#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/device_events.hpp>

namespace cordma::detail {
namespace {

std::optional<device_event> copy_if_relevant(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_COMM_EST:
      return device_event{.type = event.event_type, .subject = event.element.qp};
    case IBV_EVENT_CQ_ERR:
      return device_event{.type = event.event_type, .subject = event.element.cq};
    case IBV_EVENT_SRQ_ERR:
      return device_event{.type = event.event_type, .subject = event.element.srq};
    case IBV_EVENT_DEVICE_FATAL:
      return device_event{.type = event.event_type};
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
      return device_event{.type = event.event_type, .port = event.element.port_num};
    default:
      return std::nullopt;
  }
}

bool is_about_a_port(const device_event& event) {
  return event.subject == nullptr && event.type != IBV_EVENT_DEVICE_FATAL;
}

}  // namespace

void enqueue(std::vector<device_event>& queue, const device_event& event) {
  if (is_about_a_port(event)) std::erase(queue, event);
  queue.push_back(event);
}

result<std::unique_ptr<device_events::subscription>> device_events::subscribe() {
  if (!make_nonblocking(device_.async_fd)) return from_errno("fcntl", errno);
  auto relay = file_descriptor::opened_by([&] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!relay) return from_errno("eventfd", errno);
  std::unique_ptr<subscription> made(new subscription(*this, std::move(relay)));
  const std::lock_guard lock(mutex_);
  subscribers_.push_back(*made);
  return made;
}

void device_events::notify_removal() {
  const std::lock_guard lock(mutex_);
  publish({.type = IBV_EVENT_DEVICE_FATAL});
}

void device_events::read_all() {
  ibv_async_event event{};
  while (::ibv_get_async_event(&device_, &event) == 0) {
    const auto copy = copy_if_relevant(event);
    ::ibv_ack_async_event(&event);
    if (copy) publish(*copy);
  }
  if (errno != EAGAIN && errno != EINTR)
    publish({.type = IBV_EVENT_DEVICE_FATAL, .read_errno = errno});
}

void device_events::publish(const device_event& event) {
  for (subscription& each : subscribers_) {
    if (event.subject != nullptr && !each.followed_.contains(event.subject)) continue;
    if (is_about_a_port(event) && !each.follows_ports_) continue;
    enqueue(each.waiting_, event);
    ::eventfd_write(each.relay_.get(), 1);
  }
}

device_events::subscription::~subscription() {
  const std::lock_guard lock(source_.mutex_);
  unlink();
}

void device_events::subscription::follow(const void* subject) {
  const std::lock_guard lock(source_.mutex_);
  followed_.insert(subject);
}

void device_events::subscription::unfollow(const void* subject) {
  const std::lock_guard lock(source_.mutex_);
  followed_.erase(subject);
  std::erase_if(waiting_, [&](const device_event& each) { return each.subject == subject; });
}

void device_events::subscription::follow_ports() {
  const std::lock_guard lock(source_.mutex_);
  source_.read_all();  // Skip the old events, which the descriptor has kept since it was opened.
  follows_ports_ = true;
}

std::vector<device_event> device_events::subscription::take() {
  const std::lock_guard lock(source_.mutex_);
  source_.read_all();
  eventfd_t ignored = 0;
  ::eventfd_read(relay_.get(), &ignored);
  return std::exchange(waiting_, {});
}

}  // namespace cordma::detail
