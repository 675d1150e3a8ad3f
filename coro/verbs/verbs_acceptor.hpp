#pragma once

#include <deque>
#include <memory>
#include <utility>

#include <cordma/coro/transport/transport.hpp>
#include <cordma/coro/verbs/verbs_transport.hpp>
#include <cordma/lib/rdmacm/event.hpp>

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
  explicit verbs_acceptor(cm_id listening)
      : id_(std::move(listening)), address_(id_.local_address()) {
    id_.set_handler(this);
  }

  std::unique_ptr<incoming> take() override {
    if (waiting_.empty()) return nullptr;
    std::unique_ptr<incoming> oldest = std::move(waiting_.front());
    waiting_.pop_front();
    return oldest;
  }

  socket_address local_address() const override { return address_; }

 private:
  // The kernel's backlog counts only requests not yet fetched, and all are fetched at once.
  void on_event(cm_event& event) override {
    if (event.request) {
      auto client = std::make_unique<verbs_incoming>(std::move(event));
      if (waiting_.size() == backlog) {
        return client->reject(std::as_bytes(std::span(std::string_view("the backlog is full"))));
      }
      waiting_.push_back(std::move(client));
    } else if (error cause = failure_in(event); is_set(cause)) {
      fault = std::move(cause);
      waiting_.clear();
      id_ = {};
    }
    on_news();
  }

  cm_id id_;
  socket_address address_;
  std::deque<std::unique_ptr<incoming>> waiting_;
};

}  // namespace cordma::detail
