// A peer says anything in the libfabric protocol, to a side that meanwhile does anything. No
// sanitizer may report, and no memory may change that the peer has no right to.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <cordma/lib/transport/ofi/connect_data.hpp>

#include "tests/ofi_peer/bare_exchange.hpp"

namespace {

using namespace cordma;
using namespace cordma::detail;
using namespace cordma::detail::ofi;

constexpr std::size_t message_size = 320;
constexpr std::size_t packet_room = 400;  // so that requests and replies are split

// On the heap, where ASan knows its bounds.
struct own_memory {
  slice whole() { return slice_access::whole(described); }
  bool is_untouched() const { return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes); }
  void clear() { std::ranges::fill(bytes, std::byte{0}); }

  std::vector<std::byte> bytes = std::vector<std::byte>(600);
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
    hear({{record_kind::hello, {}, message_size}});
    victim_.say();
    while (input_.remaining_bytes() != 0 && !is_set(victim_.fault())) take_step();
    const link_counters& counters = victim_.counters;
    if (!read_only_.is_untouched() || (revoked_ && !open_.is_untouched()) ||
        counters.finished > counters.added) {
      std::abort();
    }
    victim_.say_disconnect();
  }

 private:
  std::uint32_t any_size() { return input_.PickValueInArray({0, 1, 8, 16, 300, 321, 600, 601}); }

  // Mostly well-formed, or little would get past the first check.
  record any_record() {
    record made{static_cast<record_kind>(input_.ConsumeIntegralInRange(1, 9))};
    made.bytes = std::span(noise_).first(any_size());
    made.total = any_size();
    if (made.kind <= record_kind::write && input_.ConsumeBool()) made.immediate = 7;
    made.address = input_.PickValueInArray<std::uint64_t>({0, 4, 8, 592, 600, ~std::uint64_t{7}});
    made.key = grants_[input_.ConsumeBool()].region.key;
    return made;
  }

  void hear(const std::vector<record>& records, bool garbled = false) {
    std::vector<std::byte> packet(2048);
    packet_writer writer(packet);
    for (const record& each : records) writer.add(each);
    packet.resize(writer.finish(said_));
    if (garbled) {
      packet[input_.ConsumeIntegralInRange<std::size_t>(0, packet.size() - 1)] =
          std::byte{input_.ConsumeIntegral<std::uint8_t>()};
      packet.resize(packet.size() - input_.ConsumeIntegralInRange(0, 16));
    }
    packet.shrink_to_fit();
    victim_.take(packet);
  }

  void take_arrival() {
    const receive_slot* const next = victim_.peek();
    if (next == nullptr) return;
    if (next->size > (next->data != nullptr ? message_size : local_.bytes.size())) std::abort();
    victim_.consume();
  }

  void take_step() {
    const int step = input_.ConsumeIntegralInRange(0, 19);
    const slice local = local_.whole().subslice(0, std::min(any_size(), 600U));
    if (step < 5) hear({any_record()}, step == 4);
    if (step == 5) hear({any_record(), any_record()});
    if (step == 6) ++said_.done;
    if (step == 7) ++said_.allowed;
    if (step == 8) victim_.send(std::span(noise_).first(300), {});
    if (step == 9) victim_.one_sided(one_sided_kind::write, local, {}, 1);
    if (step == 10) victim_.one_sided(one_sided_kind::read, local, {});
    if (step == 11) victim_.one_sided(one_sided_kind::fetch_add, operands_.as_slice(), {});
    if (step == 12 && victim_.slots().empty()) victim_.post_receive(local);
    if (step == 13) take_arrival();
    if (step == 14) victim_.begin_close();
    if (step == 15) revoked_ = victim_.revoke(grants_[0]).has_value(), open_.clear();
    if (step == 16) victim_.take(as_bytes(input_.ConsumeBytes<std::uint8_t>(64)));
    if (step >= 17) victim_.say(packet_room);
  }

  static std::span<const std::byte> as_bytes(const std::vector<std::uint8_t>& given) {
    return std::as_bytes(std::span(given));
  }

  FuzzedDataProvider& input_;
  std::vector<std::byte> noise_ = std::vector(601, std::byte{0x55});
  own_memory open_, read_only_, local_;
  atomic_operands operands_{1};
  test::bare_exchange victim_;
  std::array<grant, 2> grants_;
  packet_header said_;
  bool revoked_ = false;
};

// What it reads, it writes the same.
void read_connect_data(FuzzedDataProvider& input) {
  std::vector<std::byte> bytes = connect_data{connect_data::type::hello}.write();
  bytes.resize(input.ConsumeIntegralInRange(8, 10));
  for (const auto each : input.ConsumeBytes<std::uint8_t>(200)) bytes.push_back(std::byte{each});
  bytes.shrink_to_fit();
  const auto said = connect_data::read(bytes);
  if (!said) return;
  const std::vector<std::byte> again = said->write();
  if (!std::ranges::equal(again, std::span(bytes).first(again.size()))) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  input.ConsumeIntegralInRange(0, 7) == 7 ? read_connect_data(input) : session(input).run();
  return 0;
}
