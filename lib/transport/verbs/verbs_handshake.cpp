// The rdmacm handshake of a verbs_link, and the creation of its queues.
#include <algorithm>
#include <cerrno>
#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/path_mtu.hpp>
#include <cordma/lib/transport/verbs/verbs_link.hpp>

namespace cordma::detail {
namespace {

constexpr std::uint32_t preferred_gather = 8;  // More would make every queue entry larger.
constexpr std::uint32_t deepest_send_queue = 8192;

std::size_t max_transfer_of(const rdma_cm_id& id) {
  constexpr std::size_t longest = std::size_t{1} << 30;
  ibv_port_attr port{};
  if (ibv_query_port(id.verbs, id.port_num, &port) != 0 || port.max_msg_sz == 0) return longest;
  return std::min<std::size_t>(port.max_msg_sz, longest);
}

}  // namespace

result<> verbs_link::connect(const socket_address& peer) {
  if (auto fits = check_private_data(wanted_, max_connect_data); !fits) return fits;
  peer_ = peer;
  traits_.is_initiator = true;
  return id_.resolve_address(wanted_.source, peer);
}

result<> verbs_link::accept(cm_event& request) {
  traits_.peer_private_data = std::move(request.private_data);
  if (const auto objection = mtu_objection(id_)) {
    id_.reject(std::as_bytes(std::span(*objection)));
    return error(errc::unsupported,
                 text("the client was asked to come again with a smaller MTU, as ", *objection));
  }
  auto answered = answer(request);
  if (!answered) id_.reject(rejection_reason(answered.error()));
  return answered;
}

result<> verbs_link::answer(const cm_event& request) {
  if (auto fits = check_private_data(wanted_, max_accept_data); !fits) return fits;
  if (auto opened = open_queues(); !opened) {
    return id_.is_abandoned() ? client_gave_up("rdma_init_qp_attr") : opened.error();
  }
  const device_traits& own = adapter_->traits();
  const cm_offer offer{wanted_.private_data, std::min(own.max_reads_issued, request.reads_issued),
                       std::min(own.max_reads_served, request.reads_served)};
  traits_.info.read_depth = offer.reads_issued;
  if (auto sent = id_.accept(offer); !sent) return sent;
  accepted_ = true;
  queue_pair_.shorten_receiver_not_ready_timer();
  return {};
}

result<> verbs_link::offer_connection() {
  if (auto opened = open_queues(); !opened) return opened;
  const device_traits& own = adapter_->traits();
  traits_.info.read_depth = own.max_reads_issued;
  return id_.connect({wanted_.private_data, own.max_reads_issued, own.max_reads_served});
}

// A rejected id cannot connect again, and its queue pair has failed, so both are replaced.
result<> verbs_link::connect_again(const ibv_path_data& path) {
  auto fresh = id_.open_another();
  if (!fresh) return fresh.error();
  close_queues();
  inbox_.reset();
  early_flush_ = {};
  id_.set_handler(nullptr);
  id_ = std::move(*fresh);
  id_.set_handler(this);
  smaller_path_ = std::make_unique<ibv_path_data>(path);
  address_attempts_ = 0;
  return id_.resolve_address(wanted_.source, peer_);
}

result<> verbs_link::find_route() {
  if (!smaller_path_) return id_.resolve_route();
  const result<> set = id_.set_route(*smaller_path_);
  if (set) return {};
  return error(errc::unsupported,
               text("the server's MTU is smaller, and ours cannot be lowered (",
                    error_access::detail(set.error()), "); give both interfaces the same MTU"));
}

void verbs_link::on_event(cm_event& event) {
  const bool ask_again = event.type == RDMA_CM_EVENT_ADDR_ERROR && event.status == -ETIMEDOUT &&
                         ++address_attempts_ < address_attempts;
  error cause = ask_again ? id_.resolve_address(wanted_.source, peer_).error() : failure_in(event);
  if (!is_set(cause) && !is_set(fault_)) cause = advance(event).error();
  if (cause == errc::rejected && traits_.is_initiator && !established_ && !is_set(fault_)) {
    if (const auto path = path_after_objection(id_, event.private_data)) {
      cause = connect_again(*path).error();
    }
  }
  if (!is_set(cause)) return;
  id_is_finished_ = true;
  // A client may have sent messages and left, with its RTU lost and those messages not yet polled.
  if (accepted_ && !established_) drain();
  if (cause == errc::device_removed && queues_ != nullptr) queues_->fail_all(cause);
  if (accepted_ && event.type == RDMA_CM_EVENT_REJECTED)
    cause = client_gave_up(name_and_status(event));
  // The kernel also reports a neighbour that has stopped answering ARP this way.
  if (established_ && cause == errc::unreachable)
    cause = {errc::peer_lost, error_access::detail(cause)};
  on_failure(std::move(cause));
}

result<> verbs_link::advance(cm_event& event) {
  if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) return find_route();
  if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) return offer_connection();
  if (event.type != RDMA_CM_EVENT_ESTABLISHED) return {};
  if (!accepted_) {
    queue_pair_.shorten_receiver_not_ready_timer();
    traits_.peer_private_data = std::move(event.private_data);
    traits_.info.read_depth = std::min<std::size_t>(traits_.info.read_depth, event.reads_issued);
  }
  establish();
  return {};
}

// A client's first message can overtake the last step of its handshake.
void verbs_link::on_early_data() {
  if (established_ || !accepted_) return;
  id_.notify_established();
  establish();
}

void verbs_link::establish() {
  established_ = true;
  native_ = {queue_pair_.native(), id_.native()};
  keepalive_.set_running(true);
  if (is_set(early_flush_)) on_flush(std::exchange(early_flush_, {}));
  notify();
}

// Returns with the receives posted, so that the peer's first message finds one.
result<> verbs_link::open_queues() {
  const auto queues = owner_.queues_on(*id_.native()->verbs);
  if (!queues) return queues.error();
  device& adapter = (*queues)->adapter();
  const device_traits& own = adapter.traits();
  const connection_options& options = wanted_.options;
  traits_.max_transfer = max_transfer_of(*id_.native());
  const bool shares = options.shared_receive_memory != 0;
  if ((!shares && options.recv_depth > own.max_queue_depth) ||
      options.max_message_size > traits_.max_transfer) {
    return error(errc::invalid_argument,
                 text(own.name, " allows a recv_depth of at most ", own.max_queue_depth,
                      ", and a max_message_size of at most ", traits_.max_transfer));
  }
  // A shallower send queue only makes operations wait in software instead.
  const std::uint32_t send_depth =
      std::min({options.send_depth, own.max_queue_depth, deepest_send_queue});
  const std::uint32_t receive_depth = options.recv_depth != 0 ? options.recv_depth : send_depth;
  const queue_pair_shape shape{send_depth, shares ? 0 : receive_depth,
                               std::min(own.max_gather, preferred_gather)};

  const auto reserved = (*queues)->join(*this, shape.send_depth + shape.receive_depth);
  if (!reserved) return reserved.error();
  queues_ = *queues;
  adapter_ = &adapter;
  slot_id_ = reserved->id;
  const std::size_t staging_size = send_queue::staging_size(options);
  auto staging = shares ? registered_pages::reserve(adapter, staging_size)
                        : registered_pages::make(adapter, staging_size);
  if (!staging) return staging.error();
  auto opened = shares ? open_with_shared_receives(*reserved->queue, shape)
                       : open_with_own_receives(*reserved->queue, shape);
  if (!opened) return opened;
  queues_->events().follow(queue_pair_.native());
  sends_.emplace(
      send_queue::shape{slot_id_, send_depth, shape.max_gather, queue_pair_.max_inline()},
      std::move(*staging), counters);
  describe(shape.max_gather);
  post();
  if (is_set(fault_)) return fault_;
  return {};
}

result<> verbs_link::open_with_own_receives(completion_queue& completions,
                                            const queue_pair_shape& shape) {
  const connection_options& options = wanted_.options;
  receives_.emplace(receive_queue::shape{slot_id_, shape.receive_depth, options.max_message_size});
  if (options.recv_depth != 0) {
    if (auto allocated = receives_->allocate_slots(*adapter_, slots()); !allocated)
      return allocated;
  }
  auto opened = queue_pair::open(id_, *adapter_, completions, shape);
  if (!opened) return opened.error();
  queue_pair_ = std::move(*opened);
  return {};
}

result<> verbs_link::open_with_shared_receives(completion_queue& completions,
                                               queue_pair_shape shape) {
  auto source = owner_.shared_receives_on(*queues_, wanted_.options);
  if (!source) return source.error();
  shape.shared_receives = (*source)->native();
  shape.shared_completions = (*source)->completions().native();
  auto opened = queue_pair::open(id_, *adapter_, completions, shape);
  if (!opened) return opened.error();
  queue_pair_ = std::move(*opened);
  shared_receive_queue::member& receiver = *this;
  inbox_ = std::make_unique<shared_inbox>(std::move(*source), queue_pair_.native()->qp_num,
                                          receiver, wanted_.options.max_message_size, slots());
  return {};
}

void verbs_link::describe(std::uint32_t max_gather) {
  const device_traits& own = adapter_->traits();
  traits_.info = {.device = own.name,
                  .numa_node = own.numa_node,
                  .max_inline = queue_pair_.max_inline(),
                  .max_gather = max_gather,
                  .max_private_data = max_connect_data,
                  .read_depth = 0,
                  .has_immediates = !own.is_iwarp,
                  .has_atomics = own.has_atomics,
                  .has_memory_windows = own.has_windows};
  traits_.max_copied_write =
      std::min(send_queue::staging_size(wanted_.options) / 4, traits_.max_transfer);
  traits_.peer_address = text(verbs_transport::name, "://", id_.peer_address().to_string());
}

}  // namespace cordma::detail
