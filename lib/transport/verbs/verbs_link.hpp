#pragma once

#include <memory>
#include <optional>

#include <cordma/lib/rdma/cm_channel.hpp>
#include <cordma/lib/rdma/queue_pair.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/verbs/device_queues.hpp>
#include <cordma/lib/transport/verbs/receive_queue.hpp>
#include <cordma/lib/transport/verbs/send_queue.hpp>
#include <cordma/lib/transport/verbs/shared_inbox.hpp>
#include <cordma/lib/transport/verbs/verbs_transport.hpp>
#include <cordma/lib/transport/verbs/window_table.hpp>

namespace cordma::detail {

// One verbs connection: an RC queue pair with its rdmacm id. It adds no header or protocol on the
// wire.
class verbs_link final : public link, cm_handler, completion_sink, shared_receive_queue::member {
 public:
  verbs_link(verbs_transport& owner, cm_id id, settings wanted);
  ~verbs_link() override { shut_down(); }

  // One of these begins the handshake. `accept` tells the client why, if it fails.
  result<> connect(const socket_address& peer);
  result<> accept(cm_event& request);

  submit_result send(std::span<const std::byte> bytes, immediate_value immediate,
                     const message_tail* tail) override;
  submit_result one_sided(one_sided_kind kind, const slice& local, remote_place remote,
                          immediate_value immediate) override;
  submit_result expose(const slice& memory, rights access, exposure_options options,
                       grant& granted) override;
  result<> revoke(const grant& granted) override { return windows_.revoke(granted.id); }
  submit_result post_receive(const slice& into) override;
  void post() override;
  receive_slot* next_message(receive_mode mode) override;
  void consume() override { inbox_ ? inbox_->skip() : release(*lend()); }
  void begin_close() override;
  void shut_down() override;

 private:
  // The handshake, in verbs_handshake.cpp.
  void on_event(cm_event& event) override;
  result<> advance(cm_event& event);
  result<> find_route();
  result<> connect_again(const ibv_path_data& path);
  result<> offer_connection();
  result<> answer(const cm_event& request);
  result<> open_queues();
  result<> open_with_own_receives(completion_queue& completions, const queue_pair_shape& shape);
  result<> open_with_shared_receives(completion_queue& completions, queue_pair_shape shape);
  void describe(std::uint32_t max_gather);
  void on_early_data();
  void establish();

  // If this returns false, the refusal has been recorded.
  bool can_stage(std::size_t size) { return !sends_->lacks_staging_for(size) || pin_staging(); }
  [[gnu::noinline]] bool pin_staging();
  [[gnu::noinline]] submit_result add_any_send(std::span<const std::byte> bytes,
                                               immediate_value immediate, const message_tail* tail);
  submit_result add_gather(std::span<const slice> parts, immediate_value immediate);
  [[gnu::noinline]] submit_result add_unregistered(one_sided_kind kind, const slice& local,
                                                   remote_place remote, immediate_value immediate);
  template <verb Verb>
  submit_result add_transfer(const slice& memory, remote_place target, immediate_value immediate);
  template <verb Verb>
  submit_result add_first_transfer(const slice& memory, remote_place target,
                                   immediate_value immediate);

  void probe();
  void on_shared_receive(shared_receive& arrived) override;
  void on_tick() override { inbox_->tick(); }
  [[gnu::noinline]] void post_with_shared_receives();

  void drain();
  std::size_t on_completions(std::span<const ibv_wc> entries) override;
  void on_other_entry(const ibv_wc& entry);
  void on_device_event(const device_event& event) override;
  void on_failure(error cause) override;
  void on_failed_entry(const ibv_wc& entry, error cause) override;
  void on_flush(error cause);
  template <class Request>
  void post_chain(const char* call, Request* chain);
  void on_failed_post(const char* call, int outcome);
  void close_queues();

  verbs_transport& owner_;
  settings wanted_;
  cm_id id_;
  socket_address peer_;
  int address_attempts_ = 0;
  std::unique_ptr<ibv_path_data> smaller_path_;  // once the server has objected to our MTU
  device_queues* queues_ = nullptr;
  device* adapter_ = nullptr;  // that of the queues
  std::uint64_t slot_id_ = 0;
  queue_pair queue_pair_;
  std::optional<send_queue> sends_;
  std::optional<receive_queue> receives_;  // Either this or `inbox_` is set.
  std::unique_ptr<shared_inbox> inbox_;
  window_table windows_;
  periodic_timer keepalive_{owner_.timers(), wanted_.options.keepalive,
                            callback::to<&verbs_link::probe>(this)};
  error early_flush_;  // seen before it was established
  bool accepted_ = false;
  bool id_is_finished_ = false;  // It has had its last event.
  bool discarding_ = false;
  bool fault_is_a_flush_ = false;  // An error that explains more replaces it.
};

}  // namespace cordma::detail
