#pragma once

#include <string>

#include <cordma/lib/transport/shm/doorbell.hpp>
#include <cordma/lib/transport/shm/handshake_message.hpp>
#include <cordma/lib/transport/shm/ring.hpp>
#include <cordma/lib/transport/shm/socket.hpp>

namespace test {

namespace shm = cordma::detail::shm;

// A client that speaks the shared-memory protocol by hand, and so can break its rules.
struct raw_peer {
  static constexpr std::uint32_t max_message_size = 8192;
  static constexpr std::size_t arena_size = 65536;

  // Connects to shm://NAME, and makes its files.
  explicit raw_peer(const std::string& name);

  void send_with_files(std::span<const std::byte> bytes) const;
  void say_hello() const;
  // Takes the reply, maps the other end's memory, and sends its own.
  cordma::result<> finish_handshake();
  // Has the other end look at the connection, as after any change.
  void ring() const;

  shm::segment& own() const { return shm::segment::in(own_pages); }
  shm::segment& other() const { return shm::segment::in(other_pages); }
  void put_header(std::size_t offset, const shm::record_header& header) const;

  shm::packet_socket socket;
  std::vector<cordma::detail::file_descriptor> files, other_files;
  cordma::detail::mapping own_pages, other_pages, other_doorbell;
  std::uint32_t doorbell_bit = 0;
};

}  // namespace test
