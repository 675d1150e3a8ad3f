#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/shm/grant_table.hpp>
#include <cordma/lib/transport/shm/handshake_message.hpp>
#include <cordma/lib/transport/shm/remote_access.hpp>
#include <cordma/lib/transport/shm/ring.hpp>
#include <cordma/lib/transport/shm/shm_transport.hpp>
#include <cordma/lib/transport/shm/socket.hpp>

namespace cordma::detail::shm {

// One shared-memory connection. It has a ring in each direction, and a Unix socket for the
// handshake, for wake-ups and for detecting the peer's death. A request is finished once it is in
// the peer's memory.
class shm_link final : public link, polled_link {
 public:
  shm_link(shm_transport& owner, packet_socket socket, settings wanted, std::string peer_address);
  ~shm_link() override { shut_down(); }

  // One of these begins the handshake. `accept` tells the client why, if it fails.
  result<> connect();
  result<> accept(const handshake_message& hello);

  submit_result send(std::span<const std::byte> bytes, immediate_value immediate = {},
                     const message_tail* tail = nullptr) override;
  submit_result one_sided(one_sided_kind kind, const slice& local, remote_place remote,
                          immediate_value immediate = {}) override;
  submit_result expose(const slice& memory, rights access, exposure_options options,
                       grant& granted) override;
  result<> revoke(const grant& granted) override { return grants_->revoke(granted.id); }
  submit_result post_receive(const slice& into) override;
  void post() override;
  receive_slot* next_message(receive_mode mode) override;
  void consume() override;
  void begin_close() override;
  void shut_down() override;
  bool withdraw(std::uint64_t after, std::uint64_t last_request) override;
  recall_result recall(const grant& granted) override { return grants_->recall(granted); }
  result<bool> detach(const grant& granted) override { return grants_->detach(granted.id); }
  bool claim(std::uint64_t key) override {
    return peer_ && peer_->shared.settled_key.exchange(key) != key;
  }
  void check_delivery() override;

  // For tests that play a hostile peer.
  std::span<std::byte> own_segment() const { return own_pages_.bytes(); }

 private:
  // The parts that exist only after the peer's handshake message.
  struct peer_parts {
    peer_parts(mapping segment_pages, mapping bell_pages, const handshake_message& received,
               std::shared_ptr<peer_arena> buffers, pid_t process);

    mapping pages, doorbell_pages;
    segment& shared;
    std::uint32_t doorbell_bit;
    std::size_t max_message_size;
    ring_writer ring;
    remote_access memory;
  };

  // The handshake, in shm_handshake.cpp.
  result<> open_own_memory(const result<pid_t>& peer);
  result<> send_own_memory();
  void on_resend();
  result<> map_peer_memory(const handshake_message& received,
                           const std::vector<file_descriptor>& files);
  result<> continue_handshake();
  void reject(const error& cause) const;
  void fail_handshake(const error& cause);
  void on_socket_readable();

  // The keepalive. The socket already shows a dead peer; this recovers a wake-up that another peer
  // has erased from the shared doorbell.
  void probe() { owner_.keep_polling(*this); }
  bool poll() override;
  void arm_doorbell() override;
  void disarm_doorbell() override;
  bool is_peer_asleep() const override { return doorbell::in(peer_->doorbell_pages).is_asleep(); }

  bool can_add() const {
    return !is_set(fault_) && peer_->shared.ended.load(std::memory_order_relaxed) == 0 &&
           !peer_->memory.is_busy();
  }
  submit_result hold_back();
  submit_result finish_at_once() {
    counters.finished = ++counters.added;
    return submit_result::copied;
  }
  bool follows_another() const { return (events_for_peer_ & wants_messages) != 0; }
  void close_batch();
  bool fits_batch(std::size_t size) const {
    return size <= largest_packed_ && peer_->ring.fits_batch(size);
  }
  template <class Fill>
  submit_result add_to_batch(std::size_t size, immediate_value immediate, Fill fill);
  template <class Fill>
  bool try_to_begin_record(std::size_t size, immediate_value immediate, Fill fill);
  receive_slot* peek_at_ring();
  bool wait_briefly();
  [[gnu::noinline]] receive_slot* lend_packed();
  receive_slot* copy_to_slot(const ring_reader::record& next);
  void record_taken();
  // The slow paths are out of line, which keeps the fast ones short.
  [[gnu::noinline]] submit_result send_with_tail(std::span<const std::byte> bytes,
                                                 immediate_value immediate,
                                                 const message_tail& tail);
  [[gnu::noinline]] submit_result send_first(std::span<const std::byte> bytes,
                                             immediate_value immediate);
  [[gnu::noinline]] submit_result send_slow(std::size_t size, immediate_value immediate,
                                            std::span<const std::byte> bytes,
                                            const message_tail* tail);
  [[gnu::noinline]] receive_slot* next_message_slow(receive_mode mode);
  bool has_room(std::size_t size);
  void finish(immediate_value immediate);
  bool advance_requests();
  bool poll_messages();
  bool peer_has_ended();
  void check_for_loss(bool counts_last_write);
  void notify_peer();
  void fail(error cause);

  shm_transport& owner_;
  packet_socket socket_;
  watcher::subscription socket_watch_;
  settings wanted_;
  std::uint64_t proof_ = random_word();
  std::uint64_t slot_id_ = 0;
  step awaited_step_ = step::reply;
  periodic_timer keepalive_{owner_.timers(), wanted_.options.keepalive,
                            callback::to<&shm_link::probe>(this)};
  pid_t peer_id_ = 0;
  file_descriptor unsent_file_;  // the segment's, until the peer has been sent it
  timer resend_{callback::to<&shm_link::on_resend>(this)};
  std::chrono::milliseconds resend_delay_{1};
  time_point last_resend_;

  mapping own_pages_;
  std::optional<ring_reader> inbox_;
  std::optional<grant_table> grants_;
  std::optional<peer_parts> peer_;

  // A message is copied out of the ring as it is lent, so a held lease never blocks the ring.
  mapping slot_pages_;
  std::optional<std::size_t> posted_size_;  // with recv_depth 0
  receive_slot front_;

  std::uint64_t events_for_peer_ = 0;  // in the bits of segment::wanted
  std::size_t largest_packed_ = 0;
  std::optional<std::size_t> blocked_size_;  // of the message that found no room
  immediate_value pending_immediate_;
  std::uint64_t last_write_ = 0;  // the number of a request that no message of its own confirms
  std::size_t moved_this_turn_ = 0;
  bool awaiting_message_ = false;  // The last attempt found no message.
  bool discarding_ = false;
  bool receive_disabled_ = true;  // true before the handshake and after the last message
};

}  // namespace cordma::detail::shm
