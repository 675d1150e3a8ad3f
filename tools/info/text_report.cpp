// Prints the report as text.
#include <iomanip>
#include <ostream>
#include <sstream>

#include <cordma/lib/inspection/decoding.hpp>

#include "tools/info/survey.hpp"

namespace info {
namespace {

constexpr int label_width = 18;
constexpr std::size_t value_width = 80;

template <class... Parts>
std::string written(const Parts&... parts) {
  std::ostringstream joined;
  (joined << ... << parts);
  return joined.str();
}

std::string in_hex(std::uint64_t value) { return written("0x", std::hex, value); }

template <class T>
std::string or_unknown(const std::optional<T>& value, const char* unit = "") {
  return value ? written(*value, unit) : "unknown";
}

template <class... Parts>
void print_row(std::ostream& out, const std::string& label, const Parts&... value) {
  out << written("  ", std::left, std::setw(label_width), label, value..., '\n');
}

void print_list(std::ostream& out, std::string label, const std::vector<std::string>& items) {
  std::string line;
  for (const std::string& each : items) {
    if (!line.empty() && line.size() + each.size() + 3 > value_width) {
      print_row(out, std::exchange(label, ""), std::exchange(line, ""), ',');
    }
    line += (line.empty() ? "" : ", ") + each;
  }
  print_row(out, label, items.empty() ? "none" : line);
}

void print_port(std::ostream& out, const cordma::port_attributes& port,
                const std::vector<cordma::gid_entry>& gids) {
  print_row(out, written("port ", port.number), to_string(port.state), " (",
            to_string(port.physical_state), "), ", to_string(port.layer));
  print_row(out, "  rate", to_string(port.width), ' ', to_string(port.speed), ": throughput ",
            or_unknown(port.throughput_gbps(), " Gbit/s"), ", signalling ",
            or_unknown(port.signalling_gbps(), " Gbit/s"));
  print_row(out, "  MTU", or_unknown(port.active_mtu, " bytes"), ", at most ",
            or_unknown(port.max_mtu));
  print_row(out, "  largest message", port.max_message_size, " bytes");
  print_row(out, "  LID", port.lid, ", mask count ", +port.lid_mask_count, ", subnet manager's ",
            port.subnet_manager_lid);
  for (const cordma::gid_entry& each : gids) {
    if (each.port != port.number) continue;
    print_row(out, written("  GID ", each.index), to_string(each.value), ", ", to_string(each.type),
              each.ip_address.empty() ? "" : ", ", each.ip_address,
              each.network_device.empty() ? "" : " on ", each.network_device);
  }
}

void print_abilities(std::ostream& out, const device_survey& device) {
  const cordma::device_attributes& has = device.attributes;
  print_list(out, "capabilities", has.capabilities.names());
  print_row(out, "atomics", to_string(has.atomics));
  print_list(out, "  PCI fetch-add", has.pci_fetch_add.names());
  print_list(out, "  PCI swap", has.pci_swap.names());
  print_list(out, "  PCI cmp-swap", has.pci_compare_swap.names());
  print_row(out, "timestamp mask", in_hex(has.timestamp_mask));
  print_row(out, "core clock",
            has.core_clock_khz != 0 ? written(has.core_clock_khz, " kHz") : "unknown");
  const cordma::error no_clock = device.raw_clock.error();
  print_row(out, "raw clock",
            device.raw_clock                        ? written(*device.raw_clock)
            : no_clock == cordma::errc::unsupported ? "unsupported"
                                                    : no_clock.message());
  std::vector<std::string> limits, masks;
  for (const auto& field : cordma::detail::limit_fields()) {
    limits.push_back(written(field.name, ' ', has.limits.*field.member));
  }
  for (const auto& field : cordma::detail::mask_fields()) {
    masks.push_back(written(field.name, ' ', in_hex(has.masks.*field.member)));
  }
  print_list(out, "limits", limits);
  print_list(out, "masks", masks);
}

void print_device(std::ostream& out, const device_survey& device) {
  out << device.identity.name << '\n';
  print_row(out, "transport", to_string(device.identity.transport));
  print_row(out, "NUMA node", or_unknown(device.numa_node()));
  print_row(out, "node GUID", to_string(device.identity.node_guid));
  if (device.failure) return print_row(out, "error", device.failure->message());
  const cordma::device_attributes& has = device.attributes;
  print_row(out, "system GUID", to_string(has.system_image_guid));
  print_row(out, "vendor", has.vendor, " (", in_hex(has.vendor_id), "), part ", has.vendor_part_id,
            ", hardware version ", in_hex(has.hardware_version));
  print_row(out, "firmware", has.firmware.empty() ? "unknown" : has.firmware);
  for (const cordma::port_attributes& each : device.ports) print_port(out, each, device.gids);
  print_abilities(out, device);
}

void print_route(std::ostream& out, const route& found) {
  const way* choice = found.choice();
  if (choice == nullptr) {
    out << "No transport reaches " << found.address << ".\n";
  } else {
    out << found.address << " would use " << choice->transport
        << (choice->device.empty() ? "" : " on ") << choice->device << ".\n";
  }
  for (const way& each : found.ways) {
    const char* verdict = &each == choice ? "first choice" : each.usable ? "fallback" : "no";
    out << "  " << each.address << "\n    " << verdict << ": " << each.reason << '\n';
  }
  if (choice != nullptr && choice->transport != "shm") {
    out << "Only connecting shows whether the peer listens that way; if not, any fallback is "
           "next.\n";
  }
  out << '\n';
}

}  // namespace

void print_text(std::ostream& out, const survey& found) {
  if (found.to_address) {
    print_route(out, *found.to_address);
  } else {
    for (const device_survey& each : found.devices) {
      print_device(out, each);
      out << '\n';
    }
  }
  if (found.problems.empty()) out << "No problems found.\n";
  for (const problem& each : found.problems) {
    out << "Problem: " << each.what << "\n    Fix: " << each.fix << '\n';
  }
}

}  // namespace info
