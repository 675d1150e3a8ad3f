#include <cordma/coro/packet/packet_port.hpp>
#include <cordma/coro/packet/packet_port_state.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/placement.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr op_type receiving_frames{
    .name = "recv",
    .start = on_target<&packet_port_state::start_recv>,
    .serve = [](operation& pending) { pending.target<packet_port_state>().serve_receivers(); }};
constexpr op_type sending_frame{"send", on_target<&packet_port_state::start_send>};

void on_strand(const state_handle& port, auto action) {
  if (port) port.target().owner()->call([&] { action(*port.get<packet_port_state>()); });
}

result<packet_port_options> completed(packet_port_options options, const network_interface& where) {
  constexpr std::size_t least_frame = 60, most_frame = 1 << 17, most_frames = 1 << 20;
  constexpr std::size_t most_ring_bytes = std::size_t{1} << 31;
  const auto bad = [](const auto&... words) {
    return error(errc::invalid_argument, text(words...));
  };
  if (options.numa_node == unknown_node) options.numa_node.reset();
  if (options.max_frame_size == 0) options.max_frame_size = where.largest_frame();
  if (options.max_frame_size < least_frame || options.max_frame_size > most_frame) {
    return bad("max_frame_size must be 0, or from ", least_frame, " to ", most_frame);
  }
  const std::size_t most = std::min(most_frames, most_ring_bytes / options.max_frame_size);
  if (options.ring_frames == 0 || options.ring_frames > most) {
    return bad("ring_frames must be from 1 to ", most, " for frames of this size");
  }
  if (options.announce_interval.count() < 0 || options.spin.count() < 0) {
    return bad("announce_interval and spin must not be negative");
  }
  return options;
}

// An adapter that has raw queue pairs and fails to give one is an error, not a slower port.
result<std::unique_ptr<frame_queue>> open_best_queue(const network_interface& where,
                                                     const steering& rule,
                                                     const packet_port_options& options) {
  std::string reason = "that was asked for";
  if (options.backend != packet_backend::af_packet) {
    auto raw = open_raw_queue_pair(where, rule, options);
    if (raw || options.backend || raw.error() != errc::unsupported) return raw;
    reason = text("there is no raw packet queue pair: ", error_access::detail(raw.error()));
  }
  auto ring = open_socket_ring(where, rule, options);
  if (ring) (*ring)->info.description += ", as " + reason;
  return ring;
}

result<state_handle> open_port(const std::shared_ptr<scheduler>& owner, std::string_view interface,
                               const packet_rule& rule, const packet_port_options& given,
                               packet_port_info& info) {
  if (owner->is_inherited()) return made_before_fork();
  const auto where = network_interface::find(interface);
  if (!where) return where.error();
  const auto wanted = steering::from(rule, where->mac);
  if (!wanted) return wanted.error();
  const auto options = completed(given, *where);
  if (!options) return options.error();
  auto claim = address_claim::open(*where, *wanted, options->answer_arp);
  if (!claim) return claim.error();
  auto queue = open_best_queue(*where, *wanted, *options);
  if (!queue) return queue.error();
  (*queue)->info.mac = mac_text(wanted->mac);
  (*queue)->info.max_frame_size = options->max_frame_size;
  info = (*queue)->info;
  return (new packet_port_state(owner, *where, std::move(*claim),
                                std::make_shared<frame_ring>(std::move(*queue), wanted->depth()),
                                *options))
      ->make_handle();
}

}  // namespace

std::string to_string(packet_backend backend) {
  return backend == packet_backend::raw_queue_pair ? "raw packet queue pair" : "AF_PACKET";
}

result<packet_port> packet_port::open(reactor& loop, std::string_view interface, packet_rule rule,
                                      packet_port_options options) {
  const std::shared_ptr<scheduler>& owner = reactor_access::scheduler_of(loop);
  packet_port port;
  auto state = open_port(owner, interface, rule, options, port.info_);
  error problem = state.error();
  if (state) port.state_ = std::move(*state);
  on_strand(port.state_, [&](packet_port_state& opened) { problem = opened.start().error(); });
  if (!is_set(problem)) return port;
  return error_access::during("packet_port::open", concerning(interface, problem));
}

packet_port& packet_port::operator=(packet_port other) noexcept {
  std::swap(state_, other.state_);
  std::swap(info_, other.info_);
  return *this;
}

// It waits for the reactor, so that the address is free for another port when it returns.
packet_port::~packet_port() {
  on_strand(state_, [](packet_port_state& port) {
    port.close({errc::cancelled, "the port was destroyed"});
  });
}

op<frame_batch> packet_port::recv(std::size_t most) {
  return {receiving_frames, state_.target(), most};
}

op<void> packet_port::send(std::span<const std::byte> frame) {
  return {sending_frame, state_.target(), frame};
}

packet_port_stats packet_port::stats() const {
  packet_port_stats counts;
  on_strand(state_, [&](packet_port_state& port) { counts = port.stats(); });
  return counts;
}

void packet_port::close() {
  on_strand(state_,
            [](packet_port_state& port) { port.close({errc::closed, "the port was closed"}); });
}

}  // namespace cordma
