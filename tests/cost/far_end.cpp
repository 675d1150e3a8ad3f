#include "tests/cost/far_end.hpp"

#include <algorithm>

namespace cost {
namespace {

using test::require;

// More than the measured end can post at once.
constexpr std::uint32_t depth = 1024;

std::size_t offset_of(std::uint64_t index) { return index % depth * message_size; }

bool holds(const std::byte* bytes, std::uint64_t number) {
  return std::ranges::equal(std::span(bytes, message_size), message_with(number));
}

}  // namespace

far_end::far_end(workload kind, option style)
    : kind_(kind), end_({depth, depth, channel_far_end::memory_size}) {
  static_assert(std::size_t{depth} * message_size <= channel_far_end::memory_size);
  if (style == option::channel) channel_.emplace(end_, kind);
}

ibv_sge far_end::slot(std::uint64_t index) { return end_.entry(offset_of(index), message_size); }

void far_end::catch_up() {
  if (channel_) return channel_->catch_up();
  if (writes(kind_)) return check_writes();
  take_completions();
  kind_ == workload::send ? post_receives() : post_sends();
}

void far_end::expect_total(std::uint64_t operations) const {
  require(kind_ == workload::receive || finished() == operations,
          "the far end got too many or too few");
}

void far_end::take_completions() {
  for (ibv_wc entry{}; ibv_poll_cq(end_.completions(), 1, &entry) == 1; ++finished_) {
    require(entry.status == IBV_WC_SUCCESS, "a request of the far end failed");
    if (kind_ != workload::send) continue;
    require(entry.byte_len == message_size && holds(end_.at(offset_of(finished_)), finished_ + 1),
            "the far end got the wrong message");
  }
}

void far_end::post_receives() {
  for (; posted_ != finished_ + depth; ++posted_) {
    std::fill_n(end_.at(offset_of(posted_)), message_size, std::byte{0});
    ibv_sge part = slot(posted_);
    ibv_recv_wr request{.sg_list = &part, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(end_.pair(), &request, &refused) == 0, "the far end cannot receive");
  }
}

// They wait in the device, so each receive is filled as soon as it is posted.
void far_end::post_sends() {
  for (; posted_ != finished_ + depth; ++posted_) {
    std::ranges::copy(message_with(posted_ + 1), end_.at(offset_of(posted_)));
    ibv_sge part = slot(posted_);
    ibv_send_wr request{
        .sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(end_.pair(), &request, &refused) == 0, "the far end cannot send");
  }
}

// A lane has one write in flight, so none can come and go between two looks.
void far_end::check_writes() {
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    std::byte* target = end_.at(offset_of(lane));
    if (number_in(target) == 0) continue;
    require(holds(target, ++written_[lane]), "the far end got the wrong write");
    std::fill_n(target, message_size, std::byte{0});
    ++finished_;
  }
}

}  // namespace cost
