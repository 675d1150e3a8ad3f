#include <algorithm>
#include <utility>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/standard_streams.hpp>
#include <cordma/lib/transport/verbs/verbs_acceptor.hpp>
#include <cordma/lib/transport/verbs/verbs_transport.hpp>

namespace cordma::detail {
namespace {

// The ids that a listener accepted hold its port until they have had the same event.
constexpr int attempts_to_listen_again = 300;

}  // namespace

verbs_incoming::verbs_incoming(cm_event arrived) : request(std::move(arrived)) {
  peer_address = text(verbs_transport::name, "://", request.request.peer_address().to_string());
  local_address = text(verbs_transport::name, "://", request.request.local_address().to_string());
  if (request.request.is_iwarp()) {
    hello = iwarp_hello::take_from(request.private_data, iwarp_hello::sender::client);
  }
}

std::string_view verbs_incoming::scheme() const { return verbs_transport::name; }

result<> verbs_acceptor::listen(const socket_address& local) {
  const forks_delayed no_fork;
  const standard_streams_reserved streams;
  auto id = cm_id::open(channel_);
  if (!id) return id.error();
  if (traffic_class_) {
    if (auto set = id->set_traffic_class(*traffic_class_); !set) return set;
  }
  if (auto bound = id->bind(local); !bound) return bound;
  if (auto listening = id->listen(backlog); !listening) return listening;
  id_ = std::move(*id);
  local_.ip = id_.local_address();
  id_.set_handler(this);
  return {};
}

// A wildcard covers only the addresses that are on a device.
bool verbs_acceptor::listens_at(const socket_address& own) const {
  if (!id_ || own.port() != local_.ip.port() || own.is_loopback()) return false;
  if (!local_.ip.is_wildcard()) return own.host() == local_.ip.host();
  if (local_.ip.family() == AF_INET && own.family() != AF_INET) return false;
  const forks_delayed no_fork;
  const standard_streams_reserved streams;
  auto trial = cm_id::open(channel_);
  return trial && trial->bind(own.with_port(0));
}

bool verbs_acceptor::has_heard_from(const socket_address& peer,
                                    std::chrono::milliseconds age) const {
  constexpr std::chrono::seconds longest_way{5};  // of the question, which may have been held up
  const time_point since = clock::now() - age - longest_way;
  const std::string host = peer.host();
  return std::ranges::any_of(latest_requests_, [&](const past_request& each) {
    return each.time >= since && each.peer.host() == host;
  });
}

void verbs_acceptor::on_event(cm_event& event) {
  if (event.request) {
    if (latest_requests_.size() == backlog) latest_requests_.pop_front();
    latest_requests_.push_back({event.request.peer_address(), clock::now()});
    return offer(std::make_unique<verbs_incoming>(std::move(event)));
  }
  error cause = failure_in(event);
  if (!is_set(cause)) return;
  id_.set_handler(nullptr);
  id_ = {};
  if (event.type != RDMA_CM_EVENT_ADDR_CHANGE) return fail(std::move(cause));
  attempts_left_ = attempts_to_listen_again;
  listen_again();
}

// The old id is tied to the port of the bond that has failed.
void verbs_acceptor::listen_again() {
  const result<> listening = listen(local_.ip);
  if (listening) return;
  if (--attempts_left_ != 0) return timers_.set_after(next_attempt_, tick_period);
  fail(concerning("our address has moved to another port of its bond", listening.error()));
}

}  // namespace cordma::detail
