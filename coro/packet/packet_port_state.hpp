#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <cordma/coro/core/owned_state.hpp>
#include <cordma/coro/packet/address_claim.hpp>
#include <cordma/coro/packet/frame_ring.hpp>
#include <cordma/lib/flow/spin_timer.hpp>

namespace cordma::detail {

// Matches a ring's frames with operations, and keeps the port known. Used on the strand, unless
// noted.
class packet_port_state final : public owned_state, poller {
 public:
  // From any thread.
  packet_port_state(std::shared_ptr<scheduler> owner, network_interface where, address_claim claim,
                    std::shared_ptr<frame_ring> ring, const packet_port_options& options);

  result<> start();
  void start_recv(operation& started);
  void start_send(operation& started);
  bool serve_receivers();
  packet_port_stats stats();
  void close(const error& cause);

 private:
  bool poll() override;
  void flush() override {}
  bool wants_to_spin(time_point now) override;
  bool ready_to_sleep() override;
  void close() override { close({errc::cancelled, "the reactor was destroyed"}); }

  void on_handle_released() override {
    close({errc::cancelled, "the port was destroyed"});
    destroy_later();
  }

  bool has_waiters() const { return !receivers_.empty() || !senders_.empty(); }
  bool serve_senders();
  error fault_in(std::span<const std::byte> frame) const;
  void on_fault(const error& cause);
  void on_queue_event();
  void on_arp();
  void announce();
  void check_interface();

  network_interface interface_;
  std::optional<address_claim> address_claim_;
  std::shared_ptr<frame_ring> ring_;  // null once closed
  std::chrono::milliseconds announce_interval_;
  spin_timer spin_;
  std::vector<watch_id> watches_;
  timer next_announcement_{callback::to<&packet_port_state::announce>(this)};
  timer next_check_{callback::to<&packet_port_state::check_interface>(this)};
  frame_batch unclaimed_;  // taken from the ring for a receive whose waiter has yet to run
  operation_queue receivers_, senders_;
  packet_port_stats counts_;
  error cause_;
};

}  // namespace cordma::detail
