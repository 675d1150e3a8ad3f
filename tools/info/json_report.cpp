// Prints the report as JSON.
#include <nlohmann/json.hpp>

#include <ostream>

#include <cordma/lib/inspection/decoding.hpp>

#include "tools/info/survey.hpp"

namespace info {
namespace {

using json = nlohmann::ordered_json;

template <class T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

json or_null(const std::string& value) { return value.empty() ? json() : json(value); }

template <class Group>
json json_of(const Group& group, std::span<const cordma::detail::device_field<Group>> fields) {
  json all;
  for (const auto& field : fields) all[field.name] = group.*field.member;
  return all;
}

json json_of(const cordma::gid_entry& entry) {
  return {{"index", entry.index},
          {"gid", to_string(entry.value)},
          {"type", to_string(entry.type)},
          {"ip_address", or_null(entry.ip_address)},
          {"network_device", or_null(entry.network_device)}};
}

json json_of(const cordma::port_attributes& port, const std::vector<cordma::gid_entry>& table) {
  json gids = json::array();
  for (const cordma::gid_entry& each : table) {
    if (each.port == port.number) gids.push_back(json_of(each));
  }
  return {{"number", port.number},
          {"state", to_string(port.state)},
          {"physical_state", to_string(port.physical_state)},
          {"link_layer", to_string(port.layer)},
          {"max_mtu", or_null(port.max_mtu)},
          {"active_mtu", or_null(port.active_mtu)},
          {"max_message_size", port.max_message_size},
          {"lid", port.lid},
          {"subnet_manager_lid", port.subnet_manager_lid},
          {"lid_mask_count", port.lid_mask_count},
          {"width", to_string(port.width)},
          {"speed", to_string(port.speed)},
          {"signalling_gbps", or_null(port.signalling_gbps())},
          {"throughput_gbps", or_null(port.throughput_gbps())},
          {"gid_table_size", port.gid_table_size},
          {"pkey_table_size", port.pkey_table_size},
          {"gids", gids}};
}

json json_of(const device_survey& device) {
  json made{{"name", device.identity.name},
            {"node_guid", to_string(device.identity.node_guid)},
            {"transport", to_string(device.identity.transport)},
            {"numa_node", or_null(device.numa_node())},
            {"error", device.failure ? json(device.failure->message()) : json()}};
  if (device.failure) return made;
  const cordma::device_attributes& has = device.attributes;
  json ports = json::array();
  for (const cordma::port_attributes& each : device.ports) {
    ports.push_back(json_of(each, device.gids));
  }
  made.update(json{{"system_image_guid", to_string(has.system_image_guid)},
                   {"vendor", has.vendor},
                   {"vendor_id", has.vendor_id},
                   {"vendor_part_id", has.vendor_part_id},
                   {"hardware_version", has.hardware_version},
                   {"firmware", has.firmware},
                   {"limits", json_of(has.limits, cordma::detail::limit_fields())},
                   {"masks", json_of(has.masks, cordma::detail::mask_fields())},
                   {"capability_bits", has.capabilities.bits},
                   {"capabilities", has.capabilities.names()},
                   {"atomics", to_string(has.atomics)},
                   {"pci_fetch_add", has.pci_fetch_add.names()},
                   {"pci_swap", has.pci_swap.names()},
                   {"pci_compare_swap", has.pci_compare_swap.names()},
                   {"timestamp_mask", has.timestamp_mask},
                   {"core_clock_khz", has.core_clock_khz},
                   {"raw_clock", device.raw_clock ? json(*device.raw_clock) : json()},
                   {"ports", ports}});
  return made;
}

json json_of(const route& found) {
  json ways = json::array();
  for (const way& each : found.ways) {
    ways.push_back(json{{"transport", each.transport},
                        {"address", each.address},
                        {"usable", each.usable},
                        {"device", or_null(each.device)},
                        {"reason", each.reason}});
  }
  const way* choice = found.choice();
  return {{"address", found.address},
          {"transport", choice != nullptr ? json(choice->transport) : json()},
          {"device", choice != nullptr ? or_null(choice->device) : json()},
          {"ways", ways}};
}

}  // namespace

void print_json(std::ostream& out, const survey& found) {
  json all{{"devices", json::array()}, {"problems", json::array()}};
  for (const device_survey& each : found.devices) all["devices"].push_back(json_of(each));
  for (const problem& each : found.problems) {
    all["problems"].push_back(json{{"id", each.id}, {"what", each.what}, {"fix", each.fix}});
  }
  if (found.to_address) all["route"] = json_of(*found.to_address);
  out << all.dump(2, ' ', false, json::error_handler_t::replace) << '\n';
}

}  // namespace info
