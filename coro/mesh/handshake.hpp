#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <cordma/coro/core/inner_operation.hpp>
#include <cordma/coro/mesh/mesh.hpp>
#include <cordma/lib/mesh/hello.hpp>

namespace cordma::detail {

// The address, identity and options of a mesh, which never change.
struct mesh_terms : immovable {
  mesh_terms(std::string listen_address, const mesh_options& given);

  std::string address;
  std::uint64_t instance;
  std::vector<std::byte> private_data;
  std::string source_address;
  mesh_options options;  // Its views point into the two members above.
};

// Turns a connection into a channel: one mesh hello each way, then the channel's own hellos. Each
// wait is bounded by connect_timeout. Used on the strand; destroying it drops the connection.
class mesh_handshake : immovable {
 public:
  // `on_ready` asks for a call of `advance`, and may destroy this.
  mesh_handshake(const mesh_terms& terms, op<connection> connecting, callback on_ready);
  mesh_handshake(const mesh_terms& terms, connection accepted, callback on_ready);
  void hand_over(callback on_ready) { on_ready_ = on_ready; }

  void advance();
  bool is_initiator() const { return is_initiator_; }

  // The peer's hello, while the handshake waits for `answer` or `open_channel`.
  const mesh_hello* peer_hello() const {
    return stage_ == stage::deciding ? &peer_hello_ : nullptr;
  }
  std::string peer_address() const { return connection_.peer_address(); }
  void answer(mesh_hello::type kind);
  void open_channel();  // for an initiator that was accepted

  // Ends the wait for a hello. If that has not come, the client is told to try again later.
  void stop_receiving();

  bool is_over() const { return stage_ == stage::over; }
  result<channel> take_outcome() { return std::move(outcome_); }

 private:
  enum class stage { connecting, receiving, deciding, accepting, declining, opening, over };

  void notify() const { callback{on_ready_}(); }
  void send_hello(const mesh_hello& hello);
  void receive_hello();
  void on_hello(result<message> first);
  void end(result<channel> outcome);

  const mesh_terms& terms_;
  callback on_ready_;
  bool is_initiator_;
  stage stage_ = stage::connecting;
  connection connection_;
  std::vector<std::byte> sent_;
  mesh_hello peer_hello_{};
  result<channel> outcome_;
  inner_operation<connection> connecting_{callback::to<&mesh_handshake::notify>(this)};
  inner_operation<void> sending_{callback::to<&mesh_handshake::notify>(this)};
  inner_operation<message> receiving_{callback::to<&mesh_handshake::notify>(this)};
  inner_operation<channel> opening_{callback::to<&mesh_handshake::notify>(this)};
};

}  // namespace cordma::detail
