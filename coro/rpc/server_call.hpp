#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <cordma/coro/core/owned_state.hpp>
#include <cordma/coro/rpc/handler_task.hpp>
#include <cordma/coro/rpc/server_transfers.hpp>
#include <cordma/lib/rpc/assembly.hpp>

namespace cordma::detail {

class server_session;
class server_worker;
struct by_stage;

// One call at the server, and the state behind its request. Three things end in any order: the call
// on the wire, the handler, and the request. After all three its worker reuses it. It is used on
// the strand, unless noted.
class server_call final : public owned_state,
                          public record_source,
                          public list_hook<server_session>,
                          public list_hook<by_stage> {  // waiting for a place, running, or spare
 public:
  // What the caller has said. Any thread may read it while the request lives.
  struct header {
    std::size_t size, in_size, out_size;
    time_point deadline;
    std::uint64_t sequence;
    std::size_t context_index;
    std::uint16_t id;
  };

  explicit server_call(std::shared_ptr<server_worker> worker);

  const header& given() const { return given_; }
  std::uint16_t id() const { return given_.id; }
  bool is_large() const { return given_.size > largest_eager_request; }
  std::span<const std::byte> bytes() const { return request_.bytes(); }
  const std::string& peer_address() const { return *peer_address_; }

  // For its session. The handler starts once the call has a place and its request is whole.
  void begin(server_session& session, const header& given, const rpc_handler* handler);
  // Without memory for the request, it fails the call and gives false.
  bool begin_request(std::span<const std::byte> first);
  // False if they are more than is missing.
  bool take_bytes(std::span<const std::byte> part);
  void take_place();
  bool awaits_bytes() const { return state_.holds_place && may_start() && !request_.is_whole(); }
  // Fails it on the wire, unless it is answered. Its operations then give `refusal`.
  void fail(failure_reason reason, std::string_view words, const error& refusal);
  // The same, and stops the handler.
  void abandon(failure_reason reason, const error& cause);
  void leave_session(const error& cause);

  // For its worker.
  void stop_handler();
  void destroy_handler();
  void dispose() { destroy_later(); }

  // For its request, and its transfers.
  void start_transfer(operation& started);
  void start_reply(operation& started);
  static void cancel_reply(operation& pending, urgency how);
  void fail_for_handler(std::string_view words);
  void on_transfer_end(std::size_t written);

 private:
  struct progress {
    const rpc_handler* handler = nullptr;
    operation* replying = nullptr;
    std::size_t replied = 0, written = 0;
    failure_reason failure{};
    bool is_open = false;  // Its id is in use, and a reply or a failure is owed.
    bool holds_window = false, holds_place = false;
    bool has_begun_reply = false;
    bool was_begun = false, is_running = false, must_stop = false;
    bool is_answered = false;  // The program is done with it, whether or not the caller hears that.
  };

  bool may_start() const { return state_.is_open && !is_set(refusal_) && !state_.was_begun; }
  bool write_next() override;
  bool write_reply();
  void close_on_the_wire();
  void release_window();
  void refuse_operations(const error& refusal);
  void on_deadline() { abandon(failure_reason::expired, errc::timed_out); }

  void request_turn() { turn_.request(get_scheduler()); }
  void take_turn();
  void end_handler();
  void on_handle_released() override;
  void settle();

  const std::shared_ptr<server_worker> worker_;
  server_session* session_ = nullptr;  // null after its end
  header given_{};
  progress state_;
  rpc_assembly request_;
  std::shared_ptr<const std::string> peer_address_;
  error refusal_;  // Set once it has failed or was answered.
  std::string failure_text_;
  list<server_transfer, server_call> transfers_;
  timer deadline_{callback::to<&server_call::on_deadline>(this)};
  deferred_call turn_{callback::to<&server_call::take_turn>(this)};
  handler_task handler_{get_scheduler(), callback::to<&server_call::request_turn>(this)};
};

}  // namespace cordma::detail
