#pragma once

#include <boost/circular_buffer.hpp>

#include <cstddef>
#include <span>
#include <vector>

#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/exchange/requester.hpp>
#include <cordma/lib/transport/exchange/responder.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/settings.hpp>

namespace cordma::detail::ofi {

// A link that emulates a queue pair over reliable, ordered packets, and leaves the I/O to a derived
// class. It packs requests into packets, and unpacks messages from them. An incoming packet never
// has to wait, because messages need credits and all other requests are carried out at once.
class exchange : public link, message_sink {
 public:
  struct memory {
    static result<memory> for_options(const connection_options& options);
    mapping staging, slots;
  };

  submit_result send(std::span<const std::byte> bytes, immediate_value immediate = {},
                     const message_tail* tail = nullptr) final;
  submit_result one_sided(one_sided_kind kind, const slice& local, remote_place remote,
                          immediate_value immediate = {}) final;
  submit_result expose(const slice& memory, rights access, exposure_options options,
                       grant& granted) final;
  result<> revoke(const grant& granted) final;
  submit_result post_receive(const slice& into) final;
  receive_slot* next_message(receive_mode mode) final;
  void consume() final;
  void begin_close() final;

 protected:
  exchange(const settings& wanted, memory pages, bool is_initiator);

  void take(std::span<const std::byte> packet);
  bool has_output();
  // These two write a packet, and return its size.
  std::size_t compose(std::span<std::byte> room);
  std::size_t compose_disconnect(std::span<std::byte> room);

  // The number of the last request that was sent and is not finished, or 0 if there is none.
  std::uint64_t last_unconfirmed() const {
    return requests_.packed() > requests_.finished() ? requests_.packed() : 0;
  }
  void record_delivery(std::uint64_t last_request);
  // The bytes of all the messages that the peer may send ahead.
  std::size_t window() const { return pages_.slots.bytes().size(); }

  void force_packet() { owes_packet_ = true; }
  bool has_peer_disconnected() const { return peer_disconnected_; }
  void fail(error cause);

 private:
  // With recv_depth 0.
  struct posted_receive {
    std::span<std::byte> into;
    std::size_t size = 0;
    immediate_value immediate;
  };

  submit_result add_copy(const requester::request& next, std::size_t size, auto fill);
  submit_result add_atomic(one_sided_kind kind, atomic_operands& operands, remote_place target);
  submit_result record_outcome(bool was_added, submit_result if_added);
  result<> take_records(packet_reader records);
  result<> take_record(const record& next);
  result<std::byte*> begin_message(std::size_t size) override;
  void finish_message(std::size_t size, immediate_value immediate) override;
  void reclaim_slots();

  memory pages_;
  std::size_t max_message_size_;
  std::size_t peer_message_size_ = 0;
  std::vector<std::byte> hello_data_;
  requester requests_;
  responder peer_requests_{*this};

  receive_slot* free_ = nullptr;
  receive_slot* filling_ = nullptr;
  receive_slot* last_ready_ = nullptr;  // while any is ready
  boost::circular_buffer<posted_receive> posted_;
  std::size_t filled_receives_ = 0;
  receive_slot front_;
  std::uint64_t messages_begun_ = 0;
  std::uint64_t allowed_ = 0;
  packet_header advertised_;

  // The client sends its hello first, as iWARP requires. That also shows that it is still there.
  bool owes_hello_;
  bool received_hello_ = false;
  bool peer_disconnected_ = false;
  bool owes_packet_ = false;
  bool awaits_room_ = false;
  bool replies_go_first_ = false;
  bool discarding_ = false;
  bool dropping_ = false;  // the message that is coming in
};

}  // namespace cordma::detail::ofi
