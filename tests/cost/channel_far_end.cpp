#include "tests/cost/channel_far_end.hpp"

#include <algorithm>
#include <utility>

#include <cordma/lib/channel/bundle.hpp>

namespace cost {

using namespace cordma::detail;
using test::require;

void channel_far_end::catch_up() {
  for (; receives_posted_ != frames_received_ + slots; ++receives_posted_) {
    ibv_sge part = end_.entry(receives_posted_ % slots * frame_size, frame_size);
    ibv_recv_wr request{.sg_list = &part, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(end_.pair(), &request, &refused) == 0, "the far end cannot receive");
  }
  for (ibv_wc entry{}; ibv_poll_cq(end_.completions(), 1, &entry) == 1;) {
    require(entry.status == IBV_WC_SUCCESS, "a request of the far end failed");
    if (entry.opcode != IBV_WC_RECV) continue;
    take_in({end_.at(frames_received_++ % slots * frame_size), entry.byte_len});
  }
  if (!protocol_) return;
  while (kind_ == workload::receive && protocol_->has_credit()) {
    if (!std::exchange(is_in_run_, !is_in_run_)) {
      send_frame(frame_kind::whole, message_with(++sent_));
      continue;
    }
    bundle_builder bundle;
    bundle.open(protocol_->max_body_size());
    while (bundle.fits(message_size)) bundle.add(message_with(++sent_));
    send_frame(frame_kind::bundle, bundle.body());
  }
  if (const auto kind = protocol_->due_frame(0)) send_frame(*kind, {});
}

void channel_far_end::take_in(std::span<const std::byte> frame) {
  if (!protocol_) {
    const channel_terms own = channel_terms::of(32, frame_size, frame_size).value();
    protocol_.emplace(own, channel_hello::read(frame, true).value());
    return send(channel_hello::write(own, false), {});
  }
  const channel_protocol::frame_info found = protocol_->take_in(frame);
  require(found.violation == nullptr, "the far end got a bad frame");
  if (!costs_a_credit(found.kind)) return;
  const std::byte* const end = frame.data() + found.data_size;
  for (const std::byte* rest = frame.data(); rest != end;) {
    const auto next = found.kind == frame_kind::bundle ? first_bundled(rest) : std::span(rest, end);
    require(std::ranges::equal(next, message_with(++received_)), "the far end got a wrong message");
    rest = next.data() + next.size();
  }
}

void channel_far_end::send_frame(frame_kind kind, std::span<const std::byte> body) {
  const frame_trailer trailer = protocol_->trailer_for(kind, 0);
  std::array<std::byte, frame_trailer::size> tail{};
  store_little(tail.data(), trailer.pack());
  send(body, tail);
  protocol_->record_sent(trailer);
}

void channel_far_end::send(std::span<const std::byte> head, std::span<const std::byte> tail) {
  const std::size_t offset = (slots + frames_sent_++ % slots) * frame_size;
  std::ranges::copy(tail, std::ranges::copy(head, end_.at(offset)).out);
  ibv_sge part = end_.entry(offset, static_cast<std::uint32_t>(head.size() + tail.size()));
  ibv_send_wr request{
      .sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(end_.pair(), &request, &refused) == 0, "the far end cannot send");
}

}  // namespace cost
