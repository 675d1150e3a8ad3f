#pragma once

#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>
#include <cordma/coro/core/owned_state.hpp>
#include <cordma/lib/address/address.hpp>

namespace cordma::detail {

// What a listener shares with its requests, which may outlive it.
struct listener_terms {
  std::shared_ptr<context_state> context;
  settings wanted;
};

// Matches the clients of some acceptors with operations. Used on the strand, unless noted.
class listener_state final : public owned_state, context_member {
 public:
  // From any thread.
  listener_state(const std::shared_ptr<context_state>& context, settings wanted)
      : owned_state(context->shared_scheduler()),
        terms_(std::make_shared<listener_terms>(context, std::move(wanted))) {}
  const std::string& local_address() const { return address_; }

  // Listens on the first of the candidates that any transport takes, with each one that does.
  result<> open(const address& where, const std::vector<endpoint>& candidates);

  void start_accept(operation& started);
  void start_next_request(operation& started);
  void advance();
  void close(const error& cause) override;

 private:
  struct handshake {
    void on_end() { owner->finish_handshake(self); }

    listener_state* owner;
    std::list<handshake>::iterator self;
    state_handle state;
  };

  result<> open_on(endpoint local, const std::vector<transport*>& transports);
  void on_stall();
  acceptor* next_with_client();
  void begin_handshake(std::unique_ptr<incoming> client);
  void finish_handshake(std::list<handshake>::iterator ended);
  error fault() const;
  void on_handle_released() override;

  const std::shared_ptr<const listener_terms> terms_;
  context_state& context_ = *terms_->context;
  std::string address_;
  std::vector<std::unique_ptr<acceptor>> acceptors_;
  std::size_t next_acceptor_ = 0;
  std::list<handshake> handshakes_;
  std::size_t extra_handshakes_ = 0;
  timer stall_{callback::to<&listener_state::on_stall>(this)};
  std::deque<connection> established_;
  operation_queue accepts_;
  operation_queue requests_;
  error cause_;
};

}  // namespace cordma::detail
