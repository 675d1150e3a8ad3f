#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <cordma/coro/rpc/server_session.hpp>

namespace cordma::detail {

using method_table = std::map<std::string, rpc_handler, std::less<>>;

// A server's part in one context: its clients there, their handlers, and its share of the places
// for calls. Workers share nothing that changes, so they take no lock. Used on the strand.
class server_worker final : public std::enable_shared_from_this<server_worker>, immovable {
 public:
  // It is one of `count`. The methods live until `shut_down`.
  server_worker(std::shared_ptr<context_state> context, const method_table& methods,
                const rpc::server_options& options, std::size_t index, std::size_t count);

  context_state& context() const { return *context_; }
  const rpc::server_options& options() const { return options_; }
  std::size_t index() const { return index_; }

  void add_client(connection fresh, std::shared_ptr<void> seat);
  void drain();
  void stop();
  // Resumes when no connection and no handler is left.
  op<void> until_idle();
  // The last call. It stops, and destroys the handlers that are left.
  void shut_down();

  // For its sessions and calls.
  const rpc_handler* handler_for(std::string_view method) const {
    const auto found = methods_.find(method);
    return found != methods_.end() ? &found->second : nullptr;
  }
  server_call& take_spare();
  void keep(server_call& spare);
  // It gives none while others wait. They get theirs in turn.
  bool try_take_place(const server_session& session);
  void await_place(server_session& session);
  void release_place() {
    ++free_places_;
    if (!is_empty(waiting_)) next_admission_.request(context_->get_scheduler());
  }
  void add_running(server_call& call) { running_.push_back(call); }
  void remove_running(server_call& call);
  void remove(server_session& ended);

 private:
  void admit();
  void start_waiting(operation& started);
  void check_for_idle();

  const std::shared_ptr<context_state> context_;
  const method_table& methods_;
  const rpc::server_options options_;
  const op_target target_{&context_->get_scheduler(), this};
  const std::size_t index_;
  std::size_t free_places_;
  list<server_call, by_stage> running_, spares_;
  std::size_t spare_room_ = 4096;
  list<server_session, server_worker> sessions_;
  list<server_session, awaits_place> waiting_;
  operation_queue idle_waiters_;
  bool is_draining_ = false;
  deferred_call next_admission_{callback::to<&server_worker::admit>(this)};
};

}  // namespace cordma::detail
