#pragma once

#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>
#include <cordma/coro/core/handle_release.hpp>
#include <cordma/lib/address/address.hpp>

namespace cordma::detail {

// Matches the clients of some acceptors with operations. Used on the strand, unless noted.
class listener_state final : public std::enable_shared_from_this<listener_state>,
                             context_member,
                             immovable {
 public:
  listener_state(std::shared_ptr<context_state> context, settings wanted)
      : context_(std::move(context)), wanted_(std::move(wanted)) {}

  // Listens on the first of the candidates that any transport takes, with each one that does.
  result<> open(const address& where, const std::vector<endpoint>& candidates);

  void start_accept(operation& started);
  void start_next_request(operation& started);
  void close(const error& cause) override;

  // From any thread.
  const std::shared_ptr<context_state>& context() const { return context_; }
  const settings& wanted() const { return wanted_; }
  const std::string& local_address() const { return address_; }
  void release_handle() { release_.begin(context_->get_scheduler(), shared_from_this()); }

 private:
  struct handshake {
    void on_end() { owner->finish_handshake(self); }

    listener_state* owner;
    std::list<handshake>::iterator self;
    connection_handle state;
  };

  result<> open_on(endpoint local, const std::vector<transport*>& transports);
  void advance();
  void on_stall();
  std::unique_ptr<incoming> take_client();
  void begin_handshake(std::unique_ptr<incoming> client);
  void finish_handshake(std::list<handshake>::iterator ended);
  error fault() const;
  void on_handle_released();

  std::shared_ptr<context_state> context_;
  settings wanted_;
  std::string address_;
  std::vector<std::unique_ptr<acceptor>> acceptors_;
  std::size_t next_acceptor_ = 0;
  std::list<handshake> handshakes_;
  std::size_t extra_handshakes_ = 0;
  timer stall_{callback::to<&listener_state::on_stall>(this)};
  std::deque<connection> established_;
  operation_list accepts_;
  operation_list requests_;
  error cause_;
  handle_release release_{callback::to<&listener_state::on_handle_released>(this)};
};

}  // namespace cordma::detail
