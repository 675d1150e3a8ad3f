// The shared-memory transport, for processes of one user on this host.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include <cordma/lib/base/list.hpp>
#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/memory/arena.hpp>
#include <cordma/lib/transport/shm/doorbell.hpp>
#include <cordma/lib/transport/shm/peer_arena.hpp>
#include <cordma/lib/transport/socket_set.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::shm {

// A link as its transport sees it. It is either polled in each turn, or has armed the doorbell.
class polled_link : public list_hook<polled_link> {
 public:
  virtual bool poll() = 0;  // Returns whether anything happened.
  virtual void arm_doorbell() = 0;
  virtual void disarm_doorbell() = 0;
  virtual bool is_peer_asleep() const = 0;

  std::size_t quiet_polls = 0;

 protected:
  ~polled_link() = default;
};

// It opens nothing until it is used.
class shm_transport final : public transport {
 public:
  static constexpr std::string_view name = "shm";

  explicit shm_transport(watcher& descriptors) : descriptors_(descriptors) {}

  std::string_view scheme() const override { return name; }
  result<std::unique_ptr<link>> connect(const endpoint& peer, const settings& wanted) override;
  result<std::unique_ptr<link>> accept(std::unique_ptr<incoming> client,
                                       const settings& wanted) override;
  result<std::unique_ptr<acceptor>> listen(const endpoint& local, const settings& wanted) override;
  result<> register_memory(block&) override { return {}; }
  void poll() override;
  bool arm() override;
  bool is_waking_a_peer() override;
  void close() override;

  // For links.
  timer_queue& timers() const { return descriptors_.timers(); }
  static std::uint32_t doorbell_bit_of(std::uint64_t slot_id) {
    return slot_table<int>::index_of(slot_id) % doorbell::bit_count;
  }
  std::uint64_t add(polled_link& member) { return links_.insert(&member); }
  void remove(std::uint64_t slot_id);
  void keep_polling(polled_link& member) {
    member.quiet_polls = 0;
    if (member.is_linked()) return;
    member.disarm_doorbell();
    polled_.push_back(member);
  }
  void record_wake_up(const polled_link& member) { last_woken_ = &member; }
  socket_set& sockets() { return sockets_; }
  const arena& buffers() const { return *buffers_; }
  int doorbell_descriptor() const { return doorbell_file_.get(); }
  // The links to one process share its arena's descriptor and mappings.
  std::shared_ptr<peer_arena> arena_of(const arena_name& name);

  std::size_t polled_count() const { return polled_.size(); }

 private:
  result<> open();
  bool stop_polling(polled_link& member);

  watcher& descriptors_;
  socket_set sockets_;
  std::shared_ptr<arena> buffers_;
  file_descriptor doorbell_file_;
  mapping doorbell_pages_;
  doorbell* doorbell_ = nullptr;
  bool asleep_ = false;
  const polled_link* last_woken_ = nullptr;
  std::size_t polled_last_time_ = 0;
  slot_table<polled_link*> links_;
  list<polled_link, polled_link> polled_;
  std::map<arena_name, std::weak_ptr<peer_arena>> peer_arenas_;
  std::size_t arenas_after_sweep_ = 0;
};

// Whether `connect` would reach a listener. The listener sees a client that leaves before its
// hello.
result<> find_listener(const endpoint& peer);

}  // namespace cordma::detail::shm
