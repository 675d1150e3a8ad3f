#pragma once

#include <boost/circular_buffer.hpp>

#include <memory>
#include <optional>
#include <vector>

#include <cordma/coro/shm/grant_table.hpp>
#include <cordma/coro/shm/remote_access.hpp>
#include <cordma/coro/shm/shm_transport.hpp>
#include <cordma/coro/transport/link.hpp>
#include <cordma/lib/shm/greeting.hpp>
#include <cordma/lib/shm/ring.hpp>
#include <cordma/lib/shm/socket.hpp>

namespace cordma::detail::shm {

// One connection: a ring in each direction, and a socket for the handshake, for wake-ups and for
// the news of the peer's end. A request is finished once it is in the peer's memory.
class shm_link final : public link, polled_link {
 public:
  shm_link(shm_transport& owner, packet_socket socket, settings wanted, std::string peer_address);
  ~shm_link() override { shut_down(); }

  // One of these begins the handshake. `accept` tells the client why, if it fails.
  result<> connect();
  result<> accept(const greeting& hello);

  admission add(const work& request, error& refusal) override;
  void post() override;
  const arrival* peek() override;
  arrival lend() override;
  void skip() override;
  void release(std::uint32_t slot) override { free_slots_.push_back(slot); }
  admission add_receive(slice into, error& refusal) override;
  void absorb_arrivals() override;
  result<bool> try_revoke(const grant& granted) override { return grants_->try_revoke(granted); }
  void shut_down() override;

  // For tests that play a hostile peer.
  std::span<std::byte> own_segment() const { return own_pages_.bytes(); }

 private:
  // What is known only once the peer has spoken.
  struct peer_parts {
    peer_parts(mapping segment_pages, mapping bell_pages, const greeting& said,
               std::shared_ptr<peer_arena> buffers, pid_t process);

    mapping pages, doorbell_pages;
    segment& shared;
    std::uint32_t button;
    std::size_t max_message_size;
    ring_writer ring;
    remote_access memory;
  };

  // The handshake, in shm_handshake.cpp.
  result<> greet(step kind);
  result<> take_in(const greeting& said, std::vector<file_descriptor> files);
  result<> continue_handshake();
  void on_socket_readable();

  bool poll() override;
  void ask_to_be_rung() override;
  void stop_asking_to_be_rung() override;

  admission add_send(const work& request);
  admission add_one_sided(const work& request);
  bool has_room(std::size_t size);
  void finish(std::optional<std::uint32_t> immediate);
  bool advance_errands();
  bool poll_messages();
  bool peer_has_ended();
  void tell_peer();
  void fail(error cause);

  shm_transport& owner_;
  packet_socket socket_;
  watcher::subscription socket_watch_;
  settings wanted_;
  std::uint64_t proof_ = random_word();
  std::uint64_t seat_ = 0;
  step awaited_step_ = step::welcome;

  mapping own_pages_;
  std::optional<ring_reader> inbox_;
  std::optional<grant_table> grants_;
  std::optional<peer_parts> peer_;

  // A message is copied out of the ring as it is lent, so a held lease never blocks the ring.
  mapping slots_;
  std::vector<std::uint32_t> free_slots_;
  boost::circular_buffer<std::size_t> posted_sizes_;  // with recv_depth 0
  arrival front_;

  std::uint64_t news_for_peer_ = 0;          // in the bits of segment::wanted
  std::optional<std::size_t> blocked_size_;  // of the message that found no room
  std::optional<std::uint32_t> errand_immediate_;
  std::size_t moved_this_turn_ = 0;
  bool hungry_ = false;  // The last look found no message.
  bool absorbing_ = false;
  bool deaf_ = false;  // No message is delivered any more.
};

}  // namespace cordma::detail::shm
