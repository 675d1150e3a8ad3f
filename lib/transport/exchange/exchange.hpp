#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <cordma/lib/memory/buffer_cache.hpp>
#include <cordma/lib/transport/exchange/inbox.hpp>
#include <cordma/lib/transport/exchange/requester.hpp>
#include <cordma/lib/transport/exchange/responder.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/settings.hpp>

namespace cordma::detail::wire {

// A link that emulates a queue pair over a reliable stream of bytes, and leaves the I/O to a
// derived class. What comes in never has to wait, because messages need credits and all other
// requests are carried out at once.
class exchange : public link {
 public:
  submit_result send(std::span<const std::byte> bytes, immediate_value immediate = {},
                     const message_tail* tail = nullptr) final;
  submit_result one_sided(one_sided_kind kind, const slice& local, remote_place remote,
                          immediate_value immediate = {}) final;
  submit_result expose(const slice& memory, rights access, exposure_options options,
                       grant& granted) final;
  result<> revoke(const grant& granted) final;
  submit_result post_receive(const slice& into) final;
  receive_slot* next_message(receive_mode) final { return nullptr; }  // All are in `ready_`.
  void consume() final { release(*lend()); }
  void begin_close() final { messages_.lift_limit(); }
  bool withdraw(std::uint64_t after, std::uint64_t last_request) final;
  recall_result recall(const grant& granted) final { return peer_requests_.recall(granted); }
  result<bool> detach(const grant& granted) final {
    if (auto* entry = peer_requests_.exposures().find(granted.id)) entry->is_detached = true;
    return true;
  }
  bool claim(std::uint64_t key) final { return !requests_.was_recalled(key); }

 protected:
  exchange(const settings& wanted, std::shared_ptr<buffer_cache> cache, bool is_initiator);

  // The client calls it once the server has accepted. Its hello shows that it is still there.
  void begin_hello() { owes_hello_ = true; }

  void take(std::span<const std::byte> bytes);
  void take(const record& next);
  // Where the next bytes of the stream belong, if they are many. Put there, they are not copied.
  std::span<std::byte> place_for_input();

  bool has_output();
  void compose(record_writer& out);
  void compose_disconnect(record_writer& out);
  // The peer's kernel has all that was composed.
  void record_delivery();

  bool has_peer_disconnected() const { return peer_disconnected_; }
  void fail(error cause);

 private:
  submit_result add_copy(requester::request next, std::size_t size, auto fill);
  submit_result add(requester::request next, submit_result outcome);
  submit_result hold_back();
  result<> take_record(const record& next);
  result<> take_hello(const record& hello);
  void finish_taking(const result<>& outcome);

  std::shared_ptr<buffer_cache> cache_;
  std::size_t max_message_size_;
  std::vector<std::byte> hello_data_;
  record_reader reader_;
  requester requests_;
  inbox messages_{*cache_, slots(), max_message_size_, ready_};
  responder peer_requests_{*cache_, messages_};
  status advertised_;

  bool owes_hello_ = false;
  bool received_hello_ = false;
  bool peer_disconnected_ = false;
  bool awaits_room_ = false;
  bool replies_go_first_ = false;
};

}  // namespace cordma::detail::wire
