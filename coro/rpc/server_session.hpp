#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <cordma/coro/rpc/server_call.hpp>

namespace cordma::detail {

struct awaits_place;

// One client's connection at the server, with its calls.
class server_session final : public rpc_session,
                             public list_hook<server_worker>,
                             public list_hook<awaits_place> {
 public:
  // It holds the seat until it is destroyed.
  server_session(std::shared_ptr<server_worker> worker, connection fresh,
                 std::shared_ptr<void> seat);

  // For its worker. The call whose turn it is, or null.
  server_call* next_waiting();
  std::size_t places() const { return places_; }
  void give_place_to(server_call& call);
  // Takes no more calls, and closes when those that it has are answered.
  void drain();
  // Fails its calls, and closes.
  void stop();

  // For its calls.
  const std::shared_ptr<const std::string>& peer_address() const { return peer_address_; }
  server_transfers& transfers() { return transfers_; }
  void release_window(std::size_t request_size) {
    window_.release(call_window::cost_of(request_size));
    if (window_.must_announce() && !notices_.is_linked()) send(notices_);
  }
  void forget(const server_call& answered) {
    open_calls_[answered.id()] = nullptr;
    if (--open_count_ != 0) return;
    silence_.reset();
    if (is_draining_) request_advance();
  }
  void release_place(const server_call& ended);

 private:
  // The records that are about no one call.
  struct notices final : record_source {
    explicit notices(server_session& session) : owner(session) {}
    bool write_next() override;
    server_session& owner;
  };

  const char* take(const rpc_record& record) override;
  const char* take_call(const rpc_record& record);
  void on_peer_end() override;
  void make_progress() override;
  bool has_transfers() const override { return !transfers_.is_idle(); }
  void on_end(const error& cause, bool was_open) override;
  void close_in_background() override { stop(); }
  void abandon_calls(failure_reason reason, const error& cause);
  bool waits_for_client() const;
  void watch_for_silence();
  void on_tick();

  const std::shared_ptr<server_worker> worker_;
  const std::shared_ptr<void> seat_;
  const std::shared_ptr<const std::string> peer_address_;
  list<server_call, server_session> calls_;
  std::vector<server_call*> open_calls_;  // by id
  std::size_t open_count_ = 0;
  // Apart, so that large requests which wait for memory hold up no others.
  list<server_call, by_stage> waiting_, waiting_large_;
  std::uint64_t calls_so_far_ = 0;
  std::size_t places_ = 0, large_bytes_ = 0;
  call_window window_;
  notices notices_{*this};
  server_transfers transfers_{*this};
  bool is_draining_ = false, owes_draining_ = false;
  std::optional<std::chrono::milliseconds> silence_;
  std::chrono::milliseconds tick_period_{};
  timer tick_{callback::to<&server_session::on_tick>(this)};
};

}  // namespace cordma::detail
