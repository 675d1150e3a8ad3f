// Writes the frames for one address and UDP port into a pcap file.
#include <pcap/pcap.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>

#include <cordma/packet_port.hpp>

#include "examples/program.hpp"

namespace {

struct request {
  std::string interface, mac, ip, path;
  std::size_t udp_port = 0;
  std::size_t count = 0;
  std::size_t ring_frames = cordma::packet_port_options().ring_frames;
};

class capture_file {
 public:
  capture_file(const std::string& path, std::size_t largest_frame)
      : path_(path),
        format_(pcap_open_dead_with_tstamp_precision(DLT_EN10MB, static_cast<int>(largest_frame),
                                                     PCAP_TSTAMP_PRECISION_NANO)) {
    if (!format_) throw std::bad_alloc();
    file_.reset(pcap_dump_open(format_.get(), path.c_str()));
    if (!file_) throw std::runtime_error(pcap_geterr(format_.get()));
  }

  void add(const cordma::ethernet_frame& frame) {
    const auto time = std::chrono::nanoseconds(frame.time.time_since_epoch()).count();
    const auto size = static_cast<bpf_u_int32>(frame.bytes.size());
    const pcap_pkthdr header{{time / 1'000'000'000, time % 1'000'000'000}, size, size};
    pcap_dump(reinterpret_cast<u_char*>(file_.get()), &header,
              reinterpret_cast<const u_char*>(frame.bytes.data()));
  }

  // pcap_dump reports no failure itself.
  void flush() {
    if (std::ferror(pcap_dump_file(file_.get())) != 0 || pcap_dump_flush(file_.get()) != 0) {
      throw std::system_error(errno, std::generic_category(), "writing " + path_);
    }
  }

 private:
  struct closer {
    void operator()(pcap_t* format) const { pcap_close(format); }
    void operator()(pcap_dumper_t* file) const { pcap_dump_close(file); }
  };

  std::string path_;
  std::unique_ptr<pcap_t, closer> format_;
  std::unique_ptr<pcap_dumper_t, closer> file_;
};

cordma::task<> copy_frames(cordma::packet_port& port, capture_file& file, std::size_t count) {
  constexpr std::size_t batch_size = 64;
  for (std::size_t left = count == 0 ? SIZE_MAX : count; left != 0;) {
    const auto batch = co_await port.recv(std::min(left, batch_size));
    if (!batch && batch.error() == cordma::errc::cancelled) co_return;
    for (const cordma::ethernet_frame& each : batch.value()) file.add(each);
    file.flush();
    left -= batch->size();
  }
}

void print_counts(std::ostream& report, const cordma::packet_port_stats& counts) {
  report << counts.received << " frames written, "
         << (counts.dropped ? std::to_string(*counts.dropped) : "an unknown number") << " dropped, "
         << counts.truncated << " truncated, " << counts.malformed << " malformed\n";
}

cordma::task<> capture(cordma::reactor& reactor, request wanted) {
  if (wanted.udp_port > UINT16_MAX) throw std::runtime_error("--port must be at most 65535");
  if (wanted.path.empty()) throw std::runtime_error("--write is required");
  const cordma::packet_rule rule{wanted.mac, wanted.ip,
                                 static_cast<std::uint16_t>(wanted.udp_port)};
  auto port = cordma::packet_port::open(reactor, wanted.interface, rule,
                                        {.ring_frames = wanted.ring_frames})
                  .value();
  capture_file file(wanted.path, port.info().max_frame_size);
  file.flush();
  std::ostream& report = wanted.path == "-" ? std::cerr : std::cout;
  report << "capturing on " << wanted.interface << " with " << port.info().description << '\n';
  try {
    co_await example::until_signal(reactor, copy_frames(port, file, wanted.count));
  } catch (const cordma::failure&) {  // The file holds what arrived until then.
    print_counts(report, port.stats());
    throw;
  }
  print_counts(report, port.stats());
}

}  // namespace

int main(int argc, char** argv) {
  request wanted;
  example::program program("Writes the frames for one address into a pcap file, and counts drops.");
  program.option("interface", wanted.interface, "The network interface, such as eth0");
  program.option("--ip", wanted.ip,
                 "The IPv4 destination, for which it answers ARP; by default any");
  program.option("--port", wanted.udp_port, "The UDP destination port; 0 for any");
  program.option("--mac", wanted.mac, "The Ethernet destination; by default the interface's");
  program.option("--count", wanted.count, "How many frames to write; 0 for all until a signal");
  program.option("--write", wanted.path, "The file, or - for the standard output");
  program.option("--ring", wanted.ring_frames, "How many frames the ring holds");
  return program.run_task(argc, argv,
                          [&](cordma::reactor& reactor) { return capture(reactor, wanted); });
}
