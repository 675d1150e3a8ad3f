#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <cordma/coro/rpc/client_transfers.hpp>

namespace cordma::detail {

// A client, as its sessions see it.
class session_owner {
 public:
  // A session may take further calls, or takes none any more.
  virtual void on_session_changed() = 0;
  virtual void on_answer() = 0;
  virtual void on_session_end(client_session& ended, const error& cause, bool was_open) = 0;

 protected:
  ~session_owner() = default;
};

// One connection of a client, with the calls that are open on it.
class client_session final : public rpc_session, public list_hook<client_session> {
 public:
  client_session(session_owner& owner, connection fresh, std::size_t max_message_size)
      : rpc_session(std::move(fresh), max_message_size), owner_(owner) {}

  // False if the call must wait. Otherwise it has been sent on its way, or failed.
  bool try_to_take(client_call& call);
  // It takes no more calls, and closes once those that it has have finished.
  void retire();
  bool is_retired() const { return is_retired_; }
  void cancel_calls(const error& cause);

  // For its calls.
  client_transfers& transfers() { return transfers_; }
  void take_back(const client_call& unsent);
  void record_finished_call() {
    if (--unfinished_ == 0 && is_retired_) request_advance();
  }
  void forget(const client_call& answered) {
    calls_[answered.id()] = nullptr;
    free_ids_.push_back(answered.id());
    large_calls_ -= answered.is_large() ? 1 : 0;
  }

 private:
  const char* take(const rpc_record& record) override;
  void on_peer_end() override;
  void make_progress() override;
  bool has_transfers() const override { return !transfers_.is_idle(); }
  void on_end(const error& cause, bool was_open) override;
  void close_in_background() override;

  session_owner& owner_;
  std::vector<client_call*> calls_;  // by id
  std::vector<std::uint16_t> free_ids_;
  std::size_t unfinished_ = 0;  // calls whose operations still wait
  std::size_t large_calls_ = 0;
  call_window window_;
  client_transfers transfers_{*this};
  bool is_retired_ = false;
};

}  // namespace cordma::detail
