#include <algorithm>
#include <cerrno>
#include <cstring>
#include <tuple>
#include <utility>

#include <cordma/lib/base/random.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/completion_queue.hpp>
#include <cordma/lib/rdma/queue_pair.hpp>
#include <cordma/lib/transport/verbs/request_id.hpp>
#include <cordma/lib/transport/verbs/shared_receive_queue.hpp>

namespace cordma::detail {
namespace {

// A request's number is its buffer's index, with the generation in the bits above.
constexpr std::uint32_t most_shared_buffers = 1U << 14;

// The device may be writing there.
__attribute__((no_sanitize("thread"), noinline)) std::uint64_t first_word_of(
    const std::byte* buffer) {
  return *reinterpret_cast<const volatile std::uint64_t*>(buffer);
}

}  // namespace

shared_receive_queue::shared_receive_queue(device_queues& queues, timer_queue& timers,
                                           const connection_options& options, std::uint32_t count)
    : queues_(&queues),
      message_size_(options.max_message_size),
      memory_wanted_(options.shared_receive_memory),
      stride_(receive_stride(message_size_)),
      canary_(random_word()),
      ledger_(count),
      regions_((count + ledger_.group_size() - 1) / ledger_.group_size()),
      requests_(count),
      receives_(count),
      ticker_(timers, tick_period, callback::to<&shared_receive_queue::tick>(this)) {}

result<std::shared_ptr<shared_receive_queue>> shared_receive_queue::open(
    device_queues& queues, timer_queue& timers, const connection_options& options) {
  const device_traits& own = queues.adapter().traits();
  if (own.max_shared_receives == 0) {
    return error(errc::unsupported,
                 text(own.name, " has no shared receive queues; leave shared_receive_memory at 0"));
  }
  const auto count = static_cast<std::uint32_t>(std::min<std::size_t>(
      {options.shared_receive_memory / receive_stride(options.max_message_size),
       most_shared_buffers, own.max_shared_receives, own.max_completion_entries}));
  auto made = std::make_shared<shared_receive_queue>(queues, timers, options, count);
  if (auto acquired = made->acquire(); !acquired) return acquired.error();
  made->replenish();
  if (is_set(made->fault_)) return made->fault_;
  return made;
}

result<> shared_receive_queue::acquire() {
  auto pages = queues_->adapter().map_nearby(stride_ * buffer_count());
  if (!pages) return pages.error();
  pages_ = std::move(*pages);
  for (std::uint32_t group = 0; group < regions_.size(); ++group) {
    if (auto registered = register_group(group); !registered) {
      return concerning("shared_receive_memory", registered.error());
    }
  }
  const auto reserved = queues_->join(*this, buffer_count());
  if (!reserved) return reserved.error();
  reservation_ = *reserved;
  ibv_srq_init_attr attributes{};
  attributes.attr = {.max_wr = buffer_count(), .max_sge = 1, .srq_limit = 0};
  queue_ = c_handle<ibv_srq, ibv_destroy_srq>(
      ::ibv_create_srq(&queues_->adapter().domain(), &attributes));
  if (!queue_) return from_pinning_errno("ibv_create_srq", errno);
  queues_->events().follow(native());
  return {};
}

// The group's old lkey, if it has one, must be invalid before any of its buffers is reused.
result<> shared_receive_queue::register_group(std::uint32_t group) {
  memory_region& region = regions_[group];
  if (region) {
    if (const int number = ::ibv_dereg_mr(region.get())) return from_errno("ibv_dereg_mr", number);
    std::ignore = region.release();
  }
  const std::size_t size = ledger_.group_size() * stride_;
  const std::span<std::byte> rest = pages_.bytes().subspan(group * size);
  auto made = make_memory_region(queues_->adapter().domain(),
                                 rest.first(std::min(size, rest.size())), IBV_ACCESS_LOCAL_WRITE);
  if (!made) return made.error();
  region = std::move(*made);
  return {};
}

void shared_receive_queue::close() {
  if (queues_ == nullptr) return;
  unlink();
  ticker_.set_running(false);
  if (queue_) queues_->events().unfollow(native());
  queue_.reset();
  if (std::exchange(reservation_.queue, nullptr)) queues_->leave(reservation_.id);
  regions_.clear();
  queues_ = nullptr;
}

bool shared_receive_queue::serves(const device_queues& queues,
                                  const connection_options& options) const {
  return &queues == queues_ && options.max_message_size == message_size_ &&
         options.shared_receive_memory == memory_wanted_;
}

void shared_receive_queue::join(std::uint32_t queue_pair_number, member& joining) {
  members_[queue_pair_number] = &joining;
}

void shared_receive_queue::leave(std::uint32_t queue_pair_number) {
  drain();
  members_.erase(queue_pair_number);
  if (members_.empty()) return close();
  if (ledger_.doubt([this](auto index) { return first_word_of(buffer_at(index)) != canary_; })) {
    ticker_.set_running(true);
  }
}

void shared_receive_queue::change_withheld(std::size_t from, std::size_t to) {
  // iWARP never withholds: there a message that finds no buffer ends its connection, whichever it
  // is.
  if (from == to || queues_ == nullptr || queues_->adapter().traits().is_iwarp) return;
  withheld_ = withheld_ - from + to;
  if (withheld_ != 0) ticker_.set_running(true);
}

void shared_receive_queue::replenish() {
  if (!queue_ || is_set(fault_)) return;
  renew_groups();
  ibv_recv_wr* chain = nullptr;
  while (const std::optional<std::uint32_t> index = ledger_.take_idle(withheld_)) {
    ibv_recv_wr& posting = prepare(*index);
    posting.next = std::exchange(chain, &posting);
  }
  if (chain == nullptr) return;
  ibv_recv_wr* refused = nullptr;
  if (const int outcome = ::ibv_post_srq_recv(native(), chain, &refused); outcome != 0) {
    on_failure(queue_pair::explain_post("ibv_post_srq_recv", outcome));
  }
}

void shared_receive_queue::renew_groups() {
  while (const std::optional<std::uint32_t> group = ledger_.group_to_renew()) {
    renewal_failed_ = renewal_failed_ || !register_group(*group);
    if (renewal_failed_) return ticker_.set_running(true);
    ledger_.record_renewal();
  }
}

ibv_recv_wr& shared_receive_queue::prepare(std::uint32_t index) {
  std::memcpy(buffer_at(index), &canary_, sizeof canary_);
  request& own = requests_[index];
  own.entry = {reinterpret_cast<std::uintptr_t>(buffer_at(index)),
               static_cast<std::uint32_t>(message_size_),
               regions_[index / ledger_.group_size()]->lkey};
  own.posting = {.wr_id = id_of(index), .sg_list = &own.entry, .num_sge = 1};
  return own.posting;
}

std::uint64_t shared_receive_queue::id_of(std::uint32_t index) const {
  const std::uint64_t generation = ledger_.generation(index);
  return request_id{reservation_.id, true, generation * most_shared_buffers + index}.pack();
}

std::size_t shared_receive_queue::on_completions(std::span<const ibv_wc> entries) {
  std::size_t taken = 0;
  while (taken != entries.size() &&
         request_id::unpack(entries[taken].wr_id).owner == reservation_.id) {
    on_entry(entries[taken++]);
  }
  return taken;
}

void shared_receive_queue::on_entry(const ibv_wc& entry) {
  const auto index = static_cast<std::uint32_t>(entry.wr_id % most_shared_buffers);
  const auto found = members_.find(entry.qp_num);
  member* const receiver = found != members_.end() ? found->second : nullptr;
  if (entry.wr_id != id_of(index)) [[unlikely]] {
    if (receiver == nullptr) return;
    return receiver->on_failure({errc::peer_lost,
                                 "the peer stalled in the middle of a message, and its buffer went "
                                 "back to the shared receive queue"});
  }
  ledger_.complete(index);
  if (receiver == nullptr || entry.status != IBV_WC_SUCCESS) [[unlikely]] {
    ledger_.give_back(index);
    if (receiver != nullptr) receiver->on_failed_entry(entry, from_completion(entry, "receive"));
    return;
  }
  shared_receive& arrived = receives_[index];
  // For a write with an immediate, byte_len is the length of the write.
  arrived.bytes = {buffer_at(index), entry.opcode == IBV_WC_RECV ? entry.byte_len : 0};
  arrived.immediate = immediate_in(entry, queues_->adapter().traits().invalidation_flags);
  receiver->on_shared_receive(arrived);
}

void shared_receive_queue::tick() {
  if (withheld_ != 0) {
    for (const auto& each : members_) each.second->on_tick();
  }
  const bool in_doubt = ledger_.tick();
  renewal_failed_ = false;
  replenish();
  ticker_.set_running(in_doubt || withheld_ != 0 || renewal_failed_);
}

void shared_receive_queue::on_device_event(const device_event& event) {
  if (event.subject != native()) return;
  on_failure({errc::device_error, "the shared receive queue failed (IBV_EVENT_SRQ_ERR)"});
}

void shared_receive_queue::on_failure(error cause) {
  if (is_set(fault_)) return;
  fault_ = std::move(cause);
  unlink();
  for (const auto& each : members_) each.second->on_failure(fault_);
}

}  // namespace cordma::detail
