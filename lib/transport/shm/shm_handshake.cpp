// The handshake of a shm_link: hello, reply, ready.
#include <array>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/memory_file.hpp>
#include <cordma/lib/transport/shm/shm_link.hpp>

namespace cordma::detail::shm {
namespace {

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
             .has_found_listener = true,
             .peer_address = std::move(peer_address)};
}

result<> shm_link::connect() {
  traits_.is_initiator = true;
  if (auto fits = check_private_data(wanted_, max_connect_data); !fits) return fits;
  if (auto trusted = socket_.trusted_peer(); !trusted) return trusted.error();
  auto sent = send_handshake(step::hello);
  if (sent.error() == errc::closed) return error(errc::refused, "the listener has closed");
  return sent;
}

result<> shm_link::accept(const handshake_message& hello) {
  awaited_step_ = step::ready;
  result<> answered = check_private_data(wanted_, max_accept_data);
  auto queued = socket_.receive();
  if (answered && !queued) answered = queued.error();
  if (answered) answered = map_peer_memory(hello, std::move(*queued).value_or(packet{}).files);
  if (answered) answered = send_handshake(step::reply);
  if (!answered) {
    (void)socket_.send(
        encode({.kind = step::rejection, .private_data = rejection_reason(answered.error())}));
  }
  return answered;
}

// Creates this end's segment, and sends it to the peer.
result<> shm_link::send_handshake(step kind) {
  const connection_options& options = wanted_.options;
  if (!is_possible_ring(options.max_message_size, options.recv_depth)) {
    return error(
        errc::invalid_argument,
        "shared memory allows a max_message_size of at most 512 MiB, and at most 4 GiB for "
        "recv_depth + 1 of them");
  }
  const auto file = make_memory_file("cordma-connection");
  if (!file) return file.error();
  auto pages =
      allocate_in(file->get(), 0, segment_size(options.max_message_size, options.recv_depth));
  if (!pages) return pages.error();
  if (options.recv_depth != 0) {
    const std::size_t stride = round_up(options.max_message_size, line);
    auto room = mapping::anonymous(stride * options.recv_depth);
    if (!room) return room.error();
    slot_pages_ = std::move(*room);
    for (receive_slot& each : slots()) {
      each.data = &slot_pages_.bytes()[each.slot * stride];
      release(each);
    }
  } else {
    posted_sizes_.set_capacity(std::min(options.send_depth, 8192U));
  }
  auto watch = owner_.sockets().watch(socket_.descriptor(),
                                      callback::to<&shm_link::on_socket_readable>(this));
  if (!watch) return watch.error();
  socket_watch_ = std::move(*watch);

  own_pages_ = std::move(*pages);
  segment& own = segment::in(own_pages_);
  inbox_.emplace(segment::ring_in(own_pages_), own.consumed, options.max_message_size);
  receive_disabled_ = false;
  grants_.emplace(own, owner_.buffers(), socket_, options.close_timeout);
  slot_id_ = owner_.add(*this);
  const handshake_message offer{kind,
                                static_cast<std::uint32_t>(options.max_message_size),
                                options.recv_depth,
                                shm_transport::doorbell_bit_of(slot_id_),
                                reinterpret_cast<std::uintptr_t>(&proof_),
                                proof_,
                                wanted_.private_data};
  return socket_.send(encode(offer), std::array{file->get(), owner_.doorbell_descriptor(),
                                                owner_.buffers().descriptor()});
}

result<> shm_link::map_peer_memory(const handshake_message& received,
                                   std::vector<file_descriptor> files) {
  if (files.size() != file_count) {
    return error(errc::protocol_error, "the peer's handshake lacks its shared memory");
  }
  const auto process = socket_.trusted_peer();
  if (!process) return process.error();
  auto pages = map_from_peer(files[segment_file].get(), 0,
                             segment_size(received.max_message_size, received.recv_depth));
  if (!pages) return pages.error();
  auto bell = map_from_peer(files[doorbell_file].get(), 0, sizeof(doorbell));
  if (!bell) return bell.error();
  peer_.emplace(std::move(*pages), std::move(*bell), received,
                owner_.arena_behind(std::move(files[arena_file])), *process);
  traits_.peer_private_data = received.private_data;
  return {};
}

result<> shm_link::continue_handshake() {
  const bool is_client = awaited_step_ == step::reply;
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
  if (received->kind != awaited_step_) return out_of_turn();
  if (is_client) {
    if (auto mapped = map_peer_memory(*received, std::move((*taken)->files)); !mapped)
      return mapped;
    if (auto sent = socket_.send(encode({.kind = step::ready})); !sent) return sent;
  }
  established_ = true;
  keepalive_.set_running(true);
  owner_.keep_polling(*this);
  notify();
  return {};
}

void shm_link::on_socket_readable() {
  const result<> outcome = established_ ? socket_.take_wake_up() : continue_handshake();
  if (!outcome && !(established_ && peer_has_ended())) fail(outcome.error());
}

}  // namespace cordma::detail::shm
