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

// A connected libfabric endpoint (fid_ep) with its buffers, a few packets in each direction. The
// provider touches no other memory. Its domain_queues owns it, so that it can outlive its user and
// send the disconnect.
class buffered_endpoint : public list_hook<buffered_endpoint>, immovable {
 public:
  class user {
   public:
    virtual void on_room() = 0;  // also once it is connected
    virtual void on_packet(std::span<const std::byte> packet) = 0;
    // Called after the last packet, when the endpoint is gone. `data` came with a rejection.
    virtual void on_end(const error& cause, std::span<const std::byte> data) = 0;
    // Called periodically after `start_ticking`, for as long as it returns true.
    virtual bool on_tick() = 0;

   protected:
    ~user() = default;
  };

  static constexpr std::size_t receive_count = 4;
  static constexpr std::size_t send_count = 3;
  // The extra request is for the disconnect.
  static constexpr std::size_t most_requests = receive_count + send_count + 1;

  buffered_endpoint(domain_queues& queues, std::uint64_t id, user& owner)
      : queues_(queues), id_(id), user_(&owner) {}

  // Call these in this order. A request that `route` names can be rejected until `open` has
  // succeeded.
  result<> get_memory(const fi_info& route);
  result<> open(fi_info& route);
  result<> prepare();
  result<std::size_t> connection_data_size() const;
  result<> connect(const fi_info& route, std::span<const std::byte> data);
  result<> accept();

  // Returns a free send buffer, or an empty span. `send` sends the first `size` bytes of it.
  std::span<std::byte> free_packet();
  void send(std::size_t size);
  const std::optional<adopted_descriptor>& socket() const { return socket_; }
  // Whether the peer's kernel seems to have every packet. The provider may still hold some data.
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

  // For domain_queues, which lists each endpoint that has a fault or an unsent packet.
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
