#pragma once

#include <sched.h>

#include <filesystem>
#include <string>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/packet_port.hpp>

#include "tests/packet/frames.hpp"
#include "tests/stand_in/raw_packet.hpp"
#include "tests/stand_in/script.hpp"
#include "tests/support/harness.hpp"

namespace test {

inline constexpr packet_rule usual_rule{.ip = "192.0.2.2", .udp_port = 5000};

// A new network namespace with a veth pair, whose MTU is 9000. `far` is 02:00:00:00:00:01 and
// 192.0.2.1; `near`, for ports, is 02:00:00:00:00:02 and has no address. At its end it checks that
// no descriptor or verbs object is left.
class veth_bed {
 public:
  explicit veth_bed(reactor& given);
  veth_bed(const veth_bed&) = delete;
  veth_bed& operator=(const veth_bed&) = delete;
  ~veth_bed();

  // From now on `near` belongs to the stand-in, and `inject` goes through that.
  void plug_in_adapter(stand_in::capabilities offers = {.has_raw_packets = true,
                                                        .has_flow_steering = true});
  void write_adapter_file(const std::string& path, const std::string& content) const;
  // Has the whole case run once for each backend.
  packet_backend each_backend();

  packet_port open(const packet_rule& rule = usual_rule, const packet_port_options& options = {});
  void inject(const frame_bytes& frame);
  // From an ordinary socket.
  void send_udp(std::span<const std::byte> payload, std::uint16_t port = 5000,
                const char* ip = "192.0.2.2");
  int udp_socket() const { return udp_.get(); }
  void wait_for_link();

  reactor& loop;

 private:
  cpu_set_t earlier_cores_{};
  std::size_t earlier_descriptors_ = 0;
  detail::file_descriptor udp_, wire_;
  std::filesystem::path adapter_folder_;
  bool injects_into_adapter_ = false;
};

// Those up to one that says "end", with spaces between them; "?" for a frame that is not UDP.
task<std::string> payloads_to_end(packet_port& port);
std::string shell(const std::string& line);

}  // namespace test
