// The handshake of a shm_link: hello, reply, confirmation, ready.
//
// The kernel limits the descriptors that a user has in flight. So a hello, which may wait long for
// an accept, carries none, and the two packets that do are sent only to a peer that awaits them.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/memory_file.hpp>
#include <cordma/lib/transport/shm/shm_link.hpp>

namespace cordma::detail::shm {
namespace {

constexpr std::chrono::milliseconds longest_resend_delay{32};

error out_of_turn() { return {errc::protocol_error, "the peer's handshake is out of order"}; }

}  // namespace

shm_link::peer_parts::peer_parts(mapping segment_pages, mapping bell_pages,
                                 const handshake_message& received,
                                 std::shared_ptr<peer_arena> buffers, pid_t process)
    : pages(std::move(segment_pages)),
      doorbell_pages(std::move(bell_pages)),
      shared(segment::in(pages)),
      doorbell_bit(received.doorbell_bit),
      max_message_size(received.max_message_size),
      ring(segment::ring_in(pages), shared.consumed),
      memory(shared, std::move(buffers), {process, received.proof_address, received.proof}) {}

shm_link::shm_link(shm_transport& owner, packet_socket socket, settings wanted,
                   std::string peer_address)
    : link(wanted.options.recv_depth),
      owner_(owner),
      socket_(std::move(socket)),
      wanted_(std::move(wanted)) {
  traits_ = {.transport = shm_transport::name,
             .info = {.device = "shared memory",
                      .numa_node = -1,
                      .max_inline = line - header_size,
                      .max_gather = 1024,
                      .max_private_data = max_connect_data,
                      .read_depth = 1,
                      .has_immediates = true,
                      .has_atomics = true,
                      .has_memory_windows = false},
             .max_copied_write = sizeof(one_sided_request::data),
             .max_transfer = std::size_t{1} << 20,  // which bounds the wait of a revocation
             .posts_receives_ahead = false,
             .has_found_listener = true,
             .peer_address = std::move(peer_address)};
}

result<> shm_link::connect() {
  traits_.is_initiator = true;
  traits_.local_address = traits_.peer_address;  // A client has no address of its own.
  if (auto fits = check_private_data(wanted_, max_connect_data); !fits) return fits;
  if (auto opened = open_own_memory(socket_.trusted_listener()); !opened) return opened;
  const auto sent =
      socket_.send(encode({.kind = step::hello, .private_data = wanted_.private_data}));
  return sent.error() == errc::closed ? continue_handshake() : sent;  // It may have said why.
}

result<> shm_link::accept(const handshake_message& hello) {
  awaited_step_ = step::confirmation;
  traits_.peer_private_data = hello.private_data;
  traits_.local_address = traits_.peer_address.substr(0, traits_.peer_address.rfind('#'));
  result<> answered = check_private_data(wanted_, max_accept_data);
  if (answered) answered = open_own_memory(socket_.trusted_client());
  if (answered) answered = send_own_memory();
  if (!answered) reject(answered.error());
  return answered;
}

void shm_link::reject(const error& cause) const {
  (void)socket_.send(encode({.kind = step::rejection, .private_data = rejection_reason(cause)}));
}

result<> shm_link::open_own_memory(const result<pid_t>& peer) {
  if (!peer) return peer.error();
  peer_id_ = *peer;
  const connection_options& options = wanted_.options;
  if (!is_possible_ring(options.max_message_size, options.recv_depth)) {
    return error(
        errc::invalid_argument,
        "shared memory allows a max_message_size of at most 512 MiB, and at most 4 GiB for "
        "recv_depth + 1 of them");
  }
  auto file = make_memory_file("cordma-connection");
  if (!file) return file.error();
  auto pages =
      allocate_in(file->get(), 0, segment_size(options.max_message_size, options.recv_depth));
  if (!pages) return pages.error();
  if (options.recv_depth != 0) {
    // An odd number of lines, or the starts of all slots would compete for one set of the cache.
    const std::size_t stride = round_up(options.max_message_size, line) | line;
    auto room = mapping::anonymous(stride * options.recv_depth);
    if (!room) return room.error();
    slot_pages_ = std::move(*room);
    for (receive_slot& each : slots()) {
      each.data = &slot_pages_.bytes()[each.slot * stride];
      release(each);
    }
  }
  auto watch = owner_.sockets().watch(socket_.descriptor(),
                                      callback::to<&shm_link::on_socket_readable>(this));
  if (!watch) return watch.error();
  socket_watch_ = std::move(*watch);

  unsent_file_ = std::move(*file);
  own_pages_ = std::move(*pages);
  segment& own = segment::in(own_pages_);
  inbox_.emplace(segment::ring_in(own_pages_), own.consumed, options.max_message_size);
  receive_disabled_ = false;
  grants_.emplace(own, owner_.buffers(), socket_, peer_id_);
  slot_id_ = owner_.add(*this);
  // A little before the handshake's own time limit, whose error would not name the cause.
  last_resend_ = after(clock::now(), options.connect_timeout / 10 * 9);
  return {};
}

// Sends the reply or the confirmation. Nothing tells when the user has fewer descriptors in flight,
// so a timer tries again.
result<> shm_link::send_own_memory() {
  struct stat arena_status{};
  ::fstat(owner_.buffers().descriptor(), &arena_status);
  const handshake_message offer{
      .kind = traits_.is_initiator ? step::confirmation : step::reply,
      .max_message_size = static_cast<std::uint32_t>(wanted_.options.max_message_size),
      .recv_depth = wanted_.options.recv_depth,
      .doorbell_bit = shm_transport::doorbell_bit_of(slot_id_),
      .proof_address = reinterpret_cast<std::uintptr_t>(&proof_),
      .proof = proof_,
      .arena_descriptor = static_cast<std::uint32_t>(owner_.buffers().descriptor()),
      .arena_inode = arena_status.st_ino,
      .private_data = traits_.is_initiator ? std::vector<std::byte>() : wanted_.private_data};
  auto sent =
      socket_.send(encode(offer), std::array{unsent_file_.get(), owner_.doorbell_descriptor()});
  if (sent.error() != errc::resource_limit || clock::now() >= last_resend_) {
    unsent_file_ = {};
    return sent;
  }
  owner_.timers().set_after(resend_, resend_delay_);
  resend_delay_ = std::min(2 * resend_delay_, longest_resend_delay);
  return {};
}

void shm_link::on_resend() {
  if (const result<> sent = send_own_memory(); !sent) fail_handshake(sent.error());
}

result<> shm_link::map_peer_memory(const handshake_message& received,
                                   const std::vector<file_descriptor>& files) {
  if (files.size() != file_count) {
    return error(errc::protocol_error, "the peer's handshake lacks its shared memory");
  }
  auto pages = map_from_peer(files[segment_file].get(), 0,
                             segment_size(received.max_message_size, received.recv_depth));
  if (!pages) return pages.error();
  auto bell = map_from_peer(files[doorbell_file].get(), 0, sizeof(doorbell));
  if (!bell) return bell.error();
  peer_.emplace(std::move(*pages), std::move(*bell), received,
                owner_.arena_of({peer_id_, received.arena_descriptor, received.arena_inode}),
                peer_id_);
  largest_packed_ = std::min<std::size_t>(largest_packed, received.max_message_size);
  if (received.max_message_size < wanted_.options.max_message_size) {
    traits_.peer_max_message_size = received.max_message_size;
  }
  return {};
}

result<> shm_link::continue_handshake() {
  const bool is_client = traits_.is_initiator;
  auto taken = socket_.receive();
  if (taken.error() == errc::closed && is_client) {
    return error(errc::refused, "the listener closed without an answer");
  }
  if (!taken) return taken.error();
  if (!*taken) return {};
  const auto received = decode((*taken)->bytes);
  if (!received) return received.error();
  if (is_client && received->kind == step::rejection) {
    return rejection("the listener said no", received->private_data);
  }
  if (is_client && received->kind == step::wrong_user) return other_user(received->user);
  if (received->kind != awaited_step_ || resend_.is_set()) return out_of_turn();
  if (awaited_step_ != step::ready) {
    if (auto mapped = map_peer_memory(*received, (*taken)->files); !mapped) return mapped;
  }
  if (awaited_step_ == step::reply) {
    traits_.peer_private_data = received->private_data;
    awaited_step_ = step::ready;
    const result<> sent = send_own_memory();
    return sent.error() == errc::closed ? continue_handshake() : sent;
  }
  // A client that has left is noticed as on any connection.
  if (!is_client) (void)socket_.send(encode({.kind = step::ready}));
  established_ = true;
  keepalive_.set_running(true);
  owner_.keep_polling(*this);
  notify();
  return {};
}

void shm_link::fail_handshake(const error& cause) {
  if (!traits_.is_initiator) reject(cause);
  resend_.cancel();
  fail(cause);
}

void shm_link::on_socket_readable() {
  if (!established_) {
    if (const result<> outcome = continue_handshake(); !outcome) fail_handshake(outcome.error());
  } else if (const result<> woken = socket_.take_wake_up(); !woken && !peer_has_ended()) {
    fail(woken.error());
  }
}

}  // namespace cordma::detail::shm
