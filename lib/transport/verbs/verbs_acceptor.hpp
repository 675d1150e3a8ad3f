#pragma once

#include <memory>
#include <utility>

#include <cordma/lib/rdma/cm_event.hpp>
#include <cordma/lib/transport/transport.hpp>
#include <cordma/lib/transport/verbs/verbs_transport.hpp>

namespace cordma::detail {

class verbs_incoming final : public incoming {
 public:
  explicit verbs_incoming(cm_event arrived) : request(std::move(arrived)) {}
  ~verbs_incoming() override { reject({}); }

  std::string_view scheme() const override { return verbs_transport::name; }
  std::span<const std::byte> private_data() const override { return request.private_data; }
  void reject(std::span<const std::byte> reason) override {
    if (cm_id id = std::move(request.request)) id.reject(reason);
  }

  cm_event request;
};

class verbs_acceptor final : public acceptor, cm_handler {
 public:
  explicit verbs_acceptor(cm_id listening) : id_(std::move(listening)) {
    local_.ip = id_.local_address();
    id_.set_handler(this);
  }

 private:
  void on_event(cm_event& event) override {
    if (event.request) return offer(std::make_unique<verbs_incoming>(std::move(event)));
    if (error cause = failure_in(event); is_set(cause)) {
      id_.set_handler(nullptr);
      id_ = {};
      fail(std::move(cause));
    }
  }

  cm_id id_;
};

}  // namespace cordma::detail
