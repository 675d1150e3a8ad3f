#pragma once

#include <vector>

#include <cordma/lib/transport/exchange/exchange.hpp>

namespace test {

// One end of the libfabric protocol with no wire: a test carries its packets.
class bare_exchange final : public cordma::detail::ofi::exchange {
 public:
  bare_exchange(const cordma::connection_options& options, bool is_initiator)
      : exchange(cordma::detail::settings::from(options).value(),
                 memory::for_options(options).value(), is_initiator) {}

  using exchange::record_delivery;
  using exchange::take;

  // Empty if it has nothing to say.
  std::vector<std::byte> say(std::size_t room = cordma::detail::ofi::packet_size) {
    std::vector<std::byte> packet(has_output() ? room : 0);
    if (!packet.empty()) packet.resize(compose(packet));
    return packet;
  }
  std::vector<std::byte> say_disconnect() {
    std::vector<std::byte> packet(64);
    packet.resize(compose_disconnect(packet));
    return packet;
  }
  // Until both are silent.
  void talk_with(bare_exchange& other) {
    while (tell(other) + other.tell(*this) != 0) {
    }
  }
  std::size_t tell(bare_exchange& other) {
    const std::vector<std::byte> packet = say();
    if (!packet.empty()) other.take(packet);
    return packet.size();
  }

  void post() override {}
  void shut_down() override {}
};

}  // namespace test
