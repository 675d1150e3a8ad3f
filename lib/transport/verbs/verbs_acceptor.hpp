// Listening on verbs.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include <cordma/lib/rdma/cm_channel.hpp>
#include <cordma/lib/transport/transport.hpp>
#include <cordma/lib/transport/verbs/iwarp_hello.hpp>

namespace cordma::detail {

class verbs_incoming final : public incoming {
 public:
  explicit verbs_incoming(cm_event arrived);
  ~verbs_incoming() override { reject({}); }

  std::string_view scheme() const override;
  std::span<const std::byte> private_data() const override { return request.private_data; }
  void reject(std::span<const std::byte> reason) override {
    if (cm_id id = std::move(request.request)) id.reject(reason);
  }

  cm_event request;
  result<std::optional<iwarp_hello>> hello = std::nullopt;
};

class verbs_acceptor final : public acceptor, public list_hook<verbs_acceptor>, cm_handler {
 public:
  verbs_acceptor(std::shared_ptr<cm_channel> channel, timer_queue& timers,
                 std::optional<std::uint8_t> traffic_class)
      : channel_(std::move(channel)), timers_(timers), traffic_class_(traffic_class) {}

  result<> listen(const socket_address& local);
  bool listens_at(const socket_address& own) const;
  // Whether a request has come from that host, about that long ago or since.
  bool has_heard_from(const socket_address& peer, std::chrono::milliseconds age) const;
  // An id on the wildcard listens on every device, and has none of its own.
  bool may_hold_tcp_port() const override {
    return id_ && (id_.is_iwarp() || local_.ip.is_wildcard());
  }

 private:
  struct past_request {
    socket_address peer;
    time_point time;
  };

  void on_event(cm_event& event) override;
  void listen_again();

  std::shared_ptr<cm_channel> channel_;
  timer_queue& timers_;
  std::optional<std::uint8_t> traffic_class_;
  cm_id id_;
  timer next_attempt_{callback::to<&verbs_acceptor::listen_again>(this)};
  int attempts_left_ = 0;
  std::deque<past_request> latest_requests_;
};

}  // namespace cordma::detail
