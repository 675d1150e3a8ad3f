#include "tests/shm_peer/raw_peer.hpp"

#include <sys/stat.h>

#include <array>

#include <cordma/lib/memory/memory_file.hpp>

namespace test {

using namespace cordma;
using namespace cordma::detail;

raw_peer::raw_peer(const std::string& name)
    : socket(shm::packet_socket::connect("cordma/" + name).value()) {
  for (const std::size_t size : {shm::segment_size(max_message_size, 0), page_size(), arena_size}) {
    files.push_back(make_memory_file("raw-peer").value());
    mapping pages = allocate_in(files.back().get(), 0, size).value();
    if (files.size() == 1) own_pages = std::move(pages);
  }
}

void raw_peer::send_with_files(std::span<const std::byte> bytes) const {
  socket.send(bytes, std::array{files[0].get(), files[1].get()}).value();
}

void raw_peer::say_hello() const { socket.send(shm::encode({.kind = shm::step::hello})).value(); }

result<> raw_peer::finish_handshake() {
  shm::packet answer = socket.receive().value().value();
  const shm::handshake_message said = shm::decode(answer.bytes).value();
  if (said.kind == shm::step::rejection) return error_access::rejection("no", said.private_data);
  other_files = std::move(answer.files);
  doorbell_bit = said.doorbell_bit;
  other_pages = map_from_peer(other_files[0].get(), 0,
                              shm::segment_size(said.max_message_size, said.recv_depth))
                    .value();
  other_doorbell = map_from_peer(other_files[1].get(), 0, sizeof(shm::doorbell)).value();
  struct stat arena{};
  fstat(files[2].get(), &arena);
  send_with_files(shm::encode({.kind = shm::step::confirmation,
                               .max_message_size = max_message_size,
                               .arena_descriptor = static_cast<std::uint32_t>(files[2].get()),
                               .arena_inode = arena.st_ino}));
  return {};
}

void raw_peer::ring() const {
  shm::doorbell::in(other_doorbell).ring(doorbell_bit);
  socket.send_wake_up();
}

void raw_peer::put_header(std::size_t offset, const shm::record_header& header) const {
  reinterpret_cast<shm::word&>(shm::segment::ring_in(other_pages)[offset]) = header.pack();
}

}  // namespace test
