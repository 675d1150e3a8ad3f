#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/memory/buffer_cache.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/socket_set.hpp>
#include <cordma/lib/transport/tcp/stream.hpp>

namespace cordma::detail::tcp {

// The streams of one transport, and the memory that they share. The few that were busy last are
// read in each poll, which spares them the way through epoll. All others cost nothing until the
// kernel reports them.
class stream_set : immovable {
 public:
  // Four of these carry 1 MiB and its heads.
  static constexpr std::size_t output_size = std::size_t{260} << 10;

  stream_set(watcher& reactor, std::size_t most_polled)
      : reactor_(reactor), most_polled_(most_polled) {}

  // It opens nothing before this.
  result<> open();
  result<stream*> add(tcp_socket socket, std::chrono::milliseconds keepalive, stream::user& owner);
  socket_set& sockets() { return sockets_; }
  const std::shared_ptr<buffer_cache>& cache() const { return cache_; }
  // Any stream may use these, until it returns to the reactor.
  std::span<std::byte> output() const { return scratch_.bytes().first(output_size); }
  std::span<std::byte> input() const { return scratch_.bytes().subspan(output_size); }

  // As those of `transport`.
  void poll() {
    if (!is_empty(polled_)) poll_streams();
  }
  void arm();
  bool is_draining() const;
  void close();

  // Whether a stream was closed a moment ago, and its peer has not hung up yet.
  bool awaits_hang_up() const;

 private:
  friend stream;

  void poll_streams();
  void keep_polling(stream& member);
  void start_ticking(stream& member);
  void erase(std::uint64_t id) { streams_.erase(id); }
  void on_tick();

  watcher& reactor_;
  std::size_t most_polled_;
  socket_set sockets_;
  std::shared_ptr<buffer_cache> cache_;
  mapping scratch_;
  slot_table<std::unique_ptr<stream>> streams_;
  list<stream, is_polled> polled_;  // the one that was busy longest ago first
  list<stream, is_ticked> ticked_;  // They have unacknowledged bytes, or no user.
  timer next_tick_{callback::to<&stream_set::on_tick>(this)};
};

}  // namespace cordma::detail::tcp
