// A peer writes what the input says into the socket and into all memory that it shares with us,
// while we use the link. We must not crash, hang, or touch what was not exposed.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <cordma/lib/transport/shm/shm_link.hpp>

#include "tests/shm_peer/hand_watcher.hpp"
#include "tests/shm_peer/raw_peer.hpp"

namespace {

using namespace cordma;
using namespace cordma::detail;

constexpr std::size_t memory_size = 4096;
constexpr std::size_t exposed_start = 1024;
constexpr std::size_t exposed_size = 1024;  // and all before it must stay zero

void require(bool condition, const char* promise) {
  if (condition) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

std::vector<std::byte> mutated(FuzzedDataProvider& input, shm::step kind) {
  auto bytes = shm::encode({kind, test::raw_peer::max_message_size});
  for (int changes = input.ConsumeIntegralInRange(0, 9) - 6; changes > 0; --changes) {
    bytes.resize(input.ConsumeIntegralInRange<std::size_t>(1, 600));
    bytes[input.ConsumeIntegralInRange<std::size_t>(0, bytes.size() - 1)] =
        std::byte{input.ConsumeIntegral<std::uint8_t>()};
  }
  return bytes;
}

class session {
 public:
  session(FuzzedDataProvider& input, shm::shm_transport& transport, test::raw_peer& peer,
          shm::shm_link& victim)
      : input_(input), transport_(transport), peer_(peer), victim_(victim) {}

  void run(test::hand_watcher& watcher) {
    while (input_.remaining_bytes() != 0 && !is_set(victim_.fault())) {
      input_.ConsumeBool() ? scribble() : use_link();
      peer_.ring();
      watcher.look_at_sockets();
      transport_.poll();
      victim_.post();
    }
    const error& fault = victim_.fault();
    // The others are endings that a peer may announce or bring about by the rules.
    require(!is_set(fault) || fault == errc::protocol_error || fault == errc::closed ||
                fault == errc::access_denied || fault == errc::message_too_large,
            "the fault is one that a peer can cause");
    victim_.shut_down();
    for (int i = 0; i < 4; ++i) take_message();
    require(std::ranges::all_of(memory_.bytes.first(exposed_start),
                                [](std::byte each) { return each == std::byte{0}; }),
            "memory that was not exposed is untouched");
  }

 private:
  template <class T>
  T below(T limit) {
    return input_.ConsumeIntegralInRange<T>(0, limit - 1);
  }

  // Mostly values that pass a first check, so that the later ones are reached too.
  std::uint64_t value() {
    const std::array<std::uint64_t, 4> bases{0, granted_.region.key, granted_.region.address,
                                             test::raw_peer::arena_size};
    const std::size_t choice = below<std::size_t>(6);
    if (choice == 5) return input_.ConsumeIntegral<std::uint64_t>();
    if (choice == 4) return input_.ConsumeIntegral<std::uint16_t>();
    return bases[choice] + below<std::uint64_t>(5) - (choice == 0 ? 0 : 2);
  }

  shm::record_header any_header() {
    shm::record_header header = shm::record_header::unpack(value());
    if (input_.ConsumeBool()) header.size = shm::record_header::batch + below(2048U);
    return header;
  }

  void scribble() {
    shm::segment& shared = input_.ConsumeBool() ? peer_.other() : peer_.own();
    shm::one_sided_request& request = shared.request;
    shm::grant_entry& entry = shared.grants[0];
    const auto any_word_of = [this](std::span<std::byte> bytes) {
      return reinterpret_cast<shm::word*>(bytes.data()) + below(bytes.size() / 8);
    };
    switch (below(7)) {
      case 0:
        for (shm::word* each : {&request.kind, &request.key, &request.address, &request.length}) {
          *each = value();
        }
        ++request.asked;
        break;
      case 1:
        for (shm::word* each :
             {&entry.key, &entry.rights, &entry.direct_rights, &entry.address, &entry.length,
              &entry.block_offset, &entry.block_size, &entry.offset_in_block}) {
          *each = value();
        }
        break;
      case 2:
        *input_.PickValueInArray({&shared.wanted, &shared.ended, &shared.consumed,
                                  &shared.key_in_use, &shared.settled_key, &request.asked,
                                  &request.answered}) = value();
        break;
      case 3:
        peer_.put_header(below<std::size_t>(2048) * shm::header_size, any_header());
        break;
      case 4:
        *any_word_of(peer_.other_pages.bytes()) = value();
        break;
      case 5:
        *any_word_of(peer_.other_doorbell.bytes()) = value();
        break;
      default:
        (void)peer_.socket.send(input_.ConsumeBytes<std::byte>(below<std::size_t>(4)));
    }
  }

  void use_link() {
    switch (below(6)) {
      case 0:
        return take_message();
      case 1:
        return (void)victim_.revoke(granted_);
      case 2:
        return (void)transport_.arm();
      case 3:
        return (void)victim_.withdraw(0, victim_.counters.added);
      default:
        add_requests();
    }
  }

  void add_requests() {
    const slice whole = slice_access::whole(memory_);
    const slice local = whole.subslice(2048, below<std::size_t>(2049));
    const remote_place far{value(), value()};
    const auto immediate = input_.ConsumeBool() ? immediate_value(1) : immediate_value();
    const message_tail gathered{.slices = {&local, 1}};
    const int kind = below(7);
    for (int n = 1 + below(2) * 70; n != 0; --n) {
      if (kind == 0) victim_.send(local.bytes(), immediate);
      if (kind == 1) victim_.send({}, immediate, &gathered);
      if (kind == 2) victim_.one_sided(one_sided_kind::write, local, far, immediate);
      if (kind == 3) victim_.one_sided(one_sided_kind::read, local, far);
      if (kind == 4) victim_.one_sided(one_sided_kind::fetch_add, adding_.as_slice(), far);
      if (kind == 5) victim_.one_sided(one_sided_kind::compare_swap, swapping_.as_slice(), far);
      if (kind == 6) {
        victim_.expose(whole.subslice(exposed_start, exposed_size),
                       rights::read | rights::write | rights::atomic, {}, granted_);
      }
    }
  }

  void take_message() {
    if (receive_slot* lent = input_.ConsumeBool() ? victim_.lend() : nullptr) {
      require(lent->size <= test::raw_peer::max_message_size, "a message fits its slot");
      return victim_.release(*lent);
    }
    const receive_slot* next = victim_.peek();
    if (next == nullptr) return;
    const std::span<std::byte> ring = victim_.own_segment().subspan(sizeof(shm::segment));
    const bool is_in_ring =
        next->data >= ring.data() && next->data + next->size <= ring.data() + ring.size();
    require(next->size <= test::raw_peer::max_message_size &&
                (is_in_ring || victim_.has_ready_message()),
            "a message lies within the ring, or in a slot");
    victim_.consume();
  }

  FuzzedDataProvider& input_;
  shm::shm_transport& transport_;
  test::raw_peer& peer_;
  shm::shm_link& victim_;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(memory_size);
  extent memory_{std::make_shared<block>(std::span(bytes_)), bytes_};
  grant granted_;
  atomic_operands adding_{1}, swapping_{0, 1};
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  test::hand_watcher watcher;
  shm::shm_transport transport(watcher);
  const settings wanted = settings::from({.close_timeout = {}}).value();
  const std::string name = "fuzz-" + std::to_string(getpid());
  const auto listening = transport.listen({.name = name}, wanted).value();
  listening->on_ready = callback::to<[](acceptor*) {}>(listening.get());

  test::raw_peer peer(name);
  peer.send_with_files(mutated(input, shm::step::hello));
  watcher.look_at_sockets();  // the connection
  watcher.look_at_sockets();  // the hello
  if (!listening->has_client()) return 0;
  const auto victim = transport.accept(listening->take(), wanted);
  require(victim.has_value(), "a hello that was let through can be answered");
  if (input.ConsumeIntegralInRange(0, 9) == 9) {
    peer.send_with_files(mutated(input, shm::step::confirmation));
    watcher.look_at_sockets();
    require((*victim)->is_established() || (*victim)->fault() == errc::protocol_error,
            "a bad confirmation is a protocol error");
    return 0;
  }
  peer.finish_handshake().value();
  watcher.look_at_sockets();
  require((*victim)->is_established(), "the handshake ends");
  session(input, transport, peer, static_cast<shm::shm_link&>(**victim)).run(watcher);
  return 0;
}
