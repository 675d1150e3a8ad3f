#pragma once

#include <rdma/fi_endpoint.h>

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/list.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/ofi/queues.hpp>

namespace cordma::detail::ofi {

class domain_queues;

// One connected endpoint, and the only memory that its provider ever touches: a few packets each
// way. Its station owns it, so that it can outlive its user for a last packet.
class buffered_endpoint : public list_hook<buffered_endpoint>, immovable {
 public:
  class user {
   public:
    virtual void on_room() = 0;  // also once it is connected
    virtual void on_packet(std::span<const std::byte> packet) = 0;
    // After all that arrived. The wire is gone, and `data` is what came with a rejection.
    virtual void on_end(const error& cause, std::span<const std::byte> data) = 0;
    // After `start_ticking`, for as long as it gives true.
    virtual bool on_tick() = 0;

   protected:
    ~user() = default;
  };

  static constexpr std::size_t receive_count = 4;
  static constexpr std::size_t send_count = 3;
  // The one more is for the goodbye.
  static constexpr std::size_t most_requests = receive_count + send_count + 1;

  buffered_endpoint(domain_queues& queues, std::uint64_t id, user& owner)
      : queues_(queues), id_(id), user_(&owner) {}

  // In this order. A request that `route` names can be rejected until the second has succeeded.
  result<> get_memory(const fi_info& route);
  result<> open(fi_info& route);
  result<> prepare();
  result<std::size_t> connection_data_size() const;
  result<> connect(const fi_info& route, std::span<const std::byte> data);
  result<> accept();

  // Empty while there is none. `send` sends so many bytes of it.
  std::span<std::byte> free_packet();
  void send(std::size_t size);
  const std::optional<adopted_descriptor>& socket() const { return socket_; }
  // Whether it looks as if the peer's host had every packet. The provider may yet hold a little.
  bool seems_delivered() const {
    return sending_.none() && !unsent_ && socket_->has_delivered_all();
  }

  // `disconnect` is the user's last call. It sends `size` bytes of `last_packet`.
  std::span<std::byte> last_packet() { return packet(most_requests - 1); }
  void disconnect(std::size_t size);

 private:
  friend domain_queues;

  std::span<std::byte> packet(std::size_t index) const;
  void* context_of(std::size_t index) const;
  static std::uint64_t id_in(void* context);
  static std::size_t index_in(void* context);
  std::size_t first_free_send() const;
  result<> post_receive(std::size_t index);
  bool try_to_send(std::size_t index, std::size_t size);
  bool has_peer_left();
  result<> find_socket_after(const char* call, auto action);

  // For the station. A wire that has an end or an unsent packet waits in its list.
  void on_event(event_queue::event& happened);
  void on_completion(const fi_cq_msg_entry& entry);
  void on_failure(const completion_queue::failed_request& failure);
  void end(error cause);
  void retry();

  domain_queues& queues_;
  std::uint64_t id_;
  user* user_;
  mapping pages_;
  handle<fid_mr> registration_;
  void* local_key_ = nullptr;
  handle<fid_ep> endpoint_;
  std::optional<adopted_descriptor> socket_;
  std::size_t inject_size_ = 0;
  int injected_in_a_row_ = 0;
  std::bitset<most_requests> sending_;
  struct unsent_packet {
    std::size_t index, size;
  };
  std::optional<unsent_packet> unsent_;
  std::uint64_t empty_polls_at_last_send_ = 0;
  bool connected_ = false;
  int linger_ticks_ = 0;
  error fault_;
  std::vector<std::byte> rejection_;
};

}  // namespace cordma::detail::ofi
