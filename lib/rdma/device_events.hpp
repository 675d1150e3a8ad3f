// Distributes a device's asynchronous events (ibv_get_async_event) among the contexts that use it.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <mutex>
#include <unordered_set>
#include <vector>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/list.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// A copy of an ibv_async_event. The original is already acknowledged, so its object may be gone.
struct device_event {
  ibv_event_type type;
  const void* subject = nullptr;  // the ibv_qp, ibv_cq or ibv_srq; null for the device itself
  int read_errno = 0;             // set if the event reports the failure of the descriptor
  int port = 0;                   // set for a port's event

  friend bool operator==(const device_event&, const device_event&) = default;
};

// Appends the event. A port's event replaces an equal one, so such events cannot pile up.
void enqueue(std::vector<device_event>& queue, const device_event& event);

// A device has one event descriptor for the whole process, and an event goes to one reader only.
// So whichever thread reads one passes it on to the subscriber that it concerns.
class device_events : immovable {
 public:
  class subscription : public list_hook<>, immovable {
   public:
    ~subscription();

    // Watch both descriptors: the device's, and an eventfd that any other reader signals.
    int device_descriptor() const { return source_.device_.async_fd; }
    int relay_descriptor() const { return relay_.get(); }

    // A subscription gets the device's own events, and those of the objects that it follows. So a
    // slow subscriber holds few events, and no event outlives its object, whose address may be
    // reused.
    void follow(const void* subject);
    void unfollow(const void* subject);
    // Also subscribes to the events of the ports.
    void follow_ports();

    // A descriptor that has failed shows as IBV_EVENT_DEVICE_FATAL.
    std::vector<device_event> take();

   private:
    friend device_events;
    subscription(device_events& source, file_descriptor relay)
        : source_(source), relay_(std::move(relay)) {}

    device_events& source_;
    file_descriptor relay_;
    std::unordered_set<const void*> followed_;
    bool follows_ports_ = false;
    std::vector<device_event> waiting_;
  };

  explicit device_events(ibv_context& device) : device_(device) {}

  result<std::unique_ptr<subscription>> subscribe();
  // Publishes IBV_EVENT_DEVICE_FATAL, which Soft-RoCE does not raise when it is removed.
  void notify_removal();

 private:
  void read_all();
  void publish(const device_event& event);

  ibv_context& device_;
  std::mutex mutex_;
  list<subscription> subscribers_;
};

}  // namespace cordma::detail
