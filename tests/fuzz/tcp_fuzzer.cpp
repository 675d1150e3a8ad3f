// A peer says anything over TCP or libfabric, cut anywhere, to a side that meanwhile does anything.
// No sanitizer may report, and no memory may change that the peer has no right to.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <cordma/lib/transport/tcp/handshake.hpp>

#include "tests/exchange_peer/bare_exchange.hpp"

namespace {

using namespace cordma;
using namespace cordma::detail;
using namespace cordma::detail::wire;
using test::bare_exchange;

constexpr std::uint32_t message_size = 320;
constexpr std::uint32_t memory_size = 40'000;  // so that a payload can go straight there
constexpr std::size_t output_room = 400;       // so that requests and replies are split

// On the heap, where ASan knows its bounds.
struct own_memory {
  slice whole() { return slice_access::whole(described); }
  bool is_untouched() const { return bytes == std::vector<std::byte>(memory_size); }
  void clear() { std::ranges::fill(bytes, std::byte{0}); }

  std::vector<std::byte> bytes = std::vector<std::byte>(memory_size);
  extent described{nullptr, bytes};
};

class session {
 public:
  explicit session(FuzzedDataProvider& input)
      : input_(input),
        victim_({.max_message_size = message_size,
                 .send_depth = 4,
                 .recv_depth = input.PickValueInArray({0U, 2U})},
                input.ConsumeBool()) {}

  void run() {
    victim_.expose(open_.whole(), rights::read | rights::write | rights::atomic, {true},
                   grants_[0]);
    victim_.expose(read_only_.whole(), rights::read, {true}, grants_[1]);
    victim_.say();
    hear(bare_exchange::encoded({{record_kind::hello, {}, message_size}}));
    victim_.say();
    while (input_.remaining_bytes() != 0 && !is_set(victim_.fault())) take_step();
    const link_counters& counters = victim_.counters;
    if (!read_only_.is_untouched() || (revoked_ && !open_.is_untouched()) ||
        (withdrawn_ && !local_.is_untouched()) || counters.finished > counters.added) {
      std::abort();
    }
    victim_.say_disconnect();
  }

 private:
  std::uint32_t any_size() {
    return input_.PickValueInArray({0U, 1U, 8U, 16U, 300U, 321U, memory_size, memory_size + 1});
  }

  // Mostly well-formed, or little would get past the first check.
  std::vector<std::byte> any_record() {
    record made{static_cast<record_kind>(input_.ConsumeIntegralInRange(1, 14))};
    made.bytes = std::span(noise_).first(any_size());
    made.total = any_size();
    if (made.kind <= record_kind::write && input_.ConsumeBool()) made.immediate = 7;
    made.address =
        input_.PickValueInArray<std::uint64_t>({0, 4, 8, memory_size - 8, ~std::uint64_t{7}});
    made.key = grants_[input_.ConsumeBool()].region.key;
    return bare_exchange::encoded({made});
  }

  std::vector<std::byte> garbled(std::vector<std::byte> bytes) {
    bytes[input_.ConsumeIntegralInRange(0, 15)] = std::byte{input_.ConsumeIntegral<std::uint8_t>()};
    return bytes;
  }

  // The second part waits for the next call, so that any step can come in the middle of a record.
  void hear(const std::vector<std::byte>& bytes) {
    deliver(std::exchange(unheard_, {}));
    const std::size_t cut = bytes.size() - std::min<std::size_t>(any_size(), bytes.size());
    deliver({bytes.data(), bytes.data() + cut});
    unheard_.assign(bytes.data() + cut, bytes.data() + bytes.size());
  }

  // As a socket does.
  void deliver(const std::vector<std::byte>& bytes) {
    const std::span<std::byte> place = victim_.place_for_input();
    const std::size_t placed = std::min(place.size(), bytes.size());
    copy_bytes(std::span(bytes).first(placed), place.data());
    victim_.take(place.first(placed));
    victim_.take(std::span(bytes).subspan(placed));
  }

  void hear_status() {
    hear(bare_exchange::written(64, [this](record_writer& out) {
      out.add_words(record_kind::status, std::array{said_.done, said_.allowed});
    }));
  }

  void take_arrival() {
    const receive_slot* const next = victim_.peek();
    if (next == nullptr) return;
    if (next->size > message_size) std::abort();
    victim_.consume();
  }

  void take_step() {
    const int step = input_.ConsumeIntegralInRange(0, 21);
    const slice local = local_.whole().subslice(0, std::min(any_size(), memory_size));
    if (step < 5) hear(any_record());
    if (step == 5) hear(garbled(any_record()));
    if (step == 6) ++said_.done, hear_status();
    if (step == 7) ++said_.allowed, hear_status();
    if (step == 8) victim_.send(std::span(noise_).first(300), {});
    if (step == 9) victim_.one_sided(one_sided_kind::write, local, {}, 1);
    if (step == 10 && !withdrawn_) victim_.one_sided(one_sided_kind::read, local, {});
    if (step == 11) victim_.one_sided(one_sided_kind::fetch_add, operands_.as_slice(), {});
    if (step == 12 && victim_.slots().empty()) victim_.post_receive(local);
    if (step == 13) take_arrival();
    if (step == 14) victim_.begin_close();
    if (step == 15) revoked_ = victim_.revoke(grants_[0]).has_value(), open_.clear();
    if (step == 16) withdrawn_ = victim_.withdraw(0, victim_.counters.added), local_.clear();
    if (step == 17) victim_.recall(grants_[1]);
    if (step == 18) hear(input_.ConsumeBytes<std::byte>(64));
    if (step >= 19) victim_.say(input_.ConsumeBool() ? output_room : bare_exchange::usual_room);
  }

  FuzzedDataProvider& input_;
  std::vector<std::byte> noise_ = std::vector(memory_size + 1, std::byte{0x55});
  std::vector<std::byte> unheard_;
  own_memory open_, read_only_, local_;
  atomic_operands operands_{1};
  bare_exchange victim_;
  std::array<grant, 2> grants_;
  status said_;
  bool revoked_ = false, withdrawn_ = false;
};

// What it reads has the length that it took, and its scheme is fit to print.
void read_handshake(FuzzedDataProvider& input) {
  std::vector<std::byte> bytes =
      tcp::handshake_message{tcp::handshake_message::type::request}.encode();
  for (int edits = input.ConsumeIntegralInRange(0, 4); edits != 0; --edits) {
    bytes[input.ConsumeIntegralInRange(0, 31)] = std::byte{input.ConsumeIntegral<std::uint8_t>()};
  }
  const std::size_t piece = input.ConsumeIntegralInRange(1, 100);
  std::ranges::copy(input.ConsumeRemainingBytes<std::byte>(), std::back_inserter(bytes));
  tcp::handshake_reader reader;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    auto part = std::span<const std::byte>(bytes).subspan(at, std::min(piece, bytes.size() - at));
    const auto said = reader.next(part);
    if (!said) return void(reader.refusal());
    if (!*said) continue;
    const bool has_control = std::ranges::any_of((*said)->scheme, [](char c) { return c < ' '; });
    if (has_control || std::ssize((*said)->encode()) != part.data() - bytes.data()) std::abort();
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  input.ConsumeIntegralInRange(0, 7) == 7 ? read_handshake(input) : session(input).run();
  return 0;
}
