// The workloads in hand-tuned verbs, with the queue depths and message limit of cordma's defaults.
// Requests are filled in once, and an operation stores only what may vary.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include <cordma/cordma.hpp>

#include "tests/cost/far_end.hpp"
#include "tests/cost/meter.hpp"
#include "tests/cost/workloads.hpp"
#include "tests/stand_in/stand_in.hpp"

namespace cost {
namespace {

using test::raw_end;
using test::require;

constexpr cordma::connection_options defaults;
constexpr std::uint32_t send_depth = defaults.send_depth;
constexpr std::uint32_t receive_depth = defaults.recv_depth;
constexpr std::size_t slot_size = defaults.max_message_size;
constexpr std::size_t chain_length = 32;

// A ring of requests that go out in chains, with only the last of each signalled.
template <std::size_t Depth>
class send_ring {
 public:
  static_assert(Depth % chain_length == 0);

  send_ring(raw_end& end, ibv_wr_opcode opcode) : end_(end) {
    for (std::size_t i = 0; i < Depth; ++i) {
      parts_[i] = end.entry(i * slot_size, 0);
      requests_[i] = {
          .next = requests_.data() + i + 1, .sg_list = &parts_[i], .num_sge = 1, .opcode = opcode};
    }
  }

  // Has `fill(request, memory)` make so many requests and give their sizes, and waits for them all.
  template <class Fill>
  void run(std::size_t count, Fill fill) {
    while (count != 0) {
      const std::size_t first = posted_ % Depth;
      const std::size_t length = std::min({count, chain_length, Depth - first});
      while (posted_ + length - finished_ > Depth) poll();
      std::byte* memory = end_.at(first * slot_size);
      for (std::size_t i = first; i < first + length; ++i, memory += slot_size) {
        const std::size_t size = fill(requests_[i], memory);
        parts_[i].length = static_cast<std::uint32_t>(size);
        requests_[i].send_flags = size <= raw_end::max_inline ? IBV_SEND_INLINE : 0;
      }
      post(requests_[first], requests_[first + length - 1], length);
      count -= length;
    }
    while (finished_ != posted_) poll();
  }

 private:
  void post(ibv_send_wr& first, ibv_send_wr& last, std::size_t length) {
    last.wr_id = posted_ += length;
    last.send_flags |= IBV_SEND_SIGNALED;
    last.next = nullptr;
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(end_.pair(), &first, &refused) == 0, "ibv_post_send failed");
    last.next = &last + 1;
  }

  void poll() {
    std::array<ibv_wc, Depth / chain_length> entries;
    const int count = ibv_poll_cq(end_.completions(), entries.size(), entries.data());
    require(count >= 0, "ibv_poll_cq failed");
    for (const ibv_wc& entry : std::span(entries).first(count)) {
      require(entry.status == IBV_WC_SUCCESS, "a request failed");
      finished_ = entry.wr_id;
    }
  }

  raw_end& end_;
  std::array<ibv_send_wr, Depth> requests_;
  std::array<ibv_sge, Depth> parts_;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
};

// The caller's bytes are copied, since the next message overwrites them before the chain is posted.
void send(raw_end& end, meter& counter) {
  send_ring<send_depth> ring(end, IBV_WR_SEND);
  message_bytes message = message_with(0);
  const std::size_t size = opaque_message_size();
  std::uint64_t sent = 0;
  for (const std::size_t count : run_lengths) {
    ring.run(count, [&](ibv_send_wr&, std::byte* slot) {
      stamp(message.data(), ++sent);
      require(size <= slot_size, "the message is too large");
      std::memcpy(slot, message.data(), size);
      return size;
    });
    counter.end_run(count);
  }
}

void write(raw_end& end, far_end& peer, meter& counter) {
  send_ring<lanes> ring(end, IBV_WR_RDMA_WRITE);
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    std::ranges::copy(message_with(0), end.at(lane * slot_size));
  }
  const std::size_t size = opaque_message_size();
  const std::uint64_t first_target = peer.target_of(0);
  const std::uint32_t key = peer.end().region()->rkey;
  std::uint64_t written = 0;
  for (const std::size_t count : run_lengths) {
    ring.run(count, [&](ibv_send_wr& request, std::byte* source) {
      stamp(source, number_in(source) + 1);
      request.wr.rdma.remote_addr = first_target + written++ % lanes * message_size;
      request.wr.rdma.rkey = key;
      return size;
    });
    counter.end_run(count);
  }
}

// Receives complete in the order posted, so a ring of them is reposted in runs.
class receive_ring {
 public:
  explicit receive_ring(raw_end& end) : end_(end) {
    for (std::size_t i = 0; i < receive_depth; ++i) {
      parts_[i] = end.entry(i * slot_size, slot_size);
      requests_[i] = {.wr_id = i * slot_size,
                      .next = &requests_[(i + 1) % receive_depth],
                      .sg_list = &parts_[i],
                      .num_sge = 1};
    }
    repost(receive_depth);
  }

  // Gives so many messages to `use`, in place.
  template <class Use>
  void run(std::size_t count, Use use) {
    std::array<ibv_wc, receive_depth> entries;
    const std::byte* memory = end_.at(0);
    while (count != 0) {
      const int most = static_cast<int>(std::min(count, entries.size()));
      const int arrived = ibv_poll_cq(end_.completions(), most, entries.data());
      require(arrived >= 0, "ibv_poll_cq failed");
      for (const ibv_wc& entry : std::span(entries).first(arrived)) {
        require(entry.status == IBV_WC_SUCCESS, "a receive failed");
        use(std::span(memory + entry.wr_id, entry.byte_len));
      }
      if (arrived != 0) repost(arrived);
      count -= arrived;
    }
  }

 private:
  void repost(std::size_t length) {
    ibv_recv_wr& first = requests_[posted_ % receive_depth];
    posted_ += length;
    ibv_recv_wr& last = requests_[(posted_ - 1) % receive_depth];
    ibv_recv_wr* const after = std::exchange(last.next, nullptr);
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(end_.pair(), &first, &refused) == 0, "ibv_post_recv failed");
    last.next = after;
  }

  raw_end& end_;
  std::array<ibv_recv_wr, receive_depth> requests_;
  std::array<ibv_sge, receive_depth> parts_;
  std::uint64_t posted_ = 0;
};

void receive(raw_end& end, meter& counter) {
  receive_ring ring(end);
  std::uint64_t received = 0;
  for (const std::size_t count : run_lengths) {
    ring.run(count, [&](std::span<const std::byte> bytes) { expect_message(bytes, ++received); });
    counter.end_run(count);
  }
}

}  // namespace

void run_baseline(workload kind) {
  far_end peer(kind);
  raw_end end({send_depth, receive_depth, std::max(send_depth, receive_depth) * slot_size});
  end.connect(peer.end().listen(stand_in::ipv4_address), peer.end());
  meter counter(peer);
  if (kind == workload::send) send(end, counter);
  if (kind == workload::receive) receive(end, counter);
  if (writes(kind)) write(end, peer, counter);
}

}  // namespace cost
