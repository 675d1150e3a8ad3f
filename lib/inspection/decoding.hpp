// Converts the attribute structs of libibverbs to the public ones. It does no I/O.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <string_view>

#include <cordma/lib/inspection/device_attributes.hpp>
#include <cordma/lib/inspection/port_attributes.hpp>

namespace cordma::detail {

template <class Group>
struct device_field {
  const char* name;
  std::uint64_t Group::* member;
  std::uint64_t (*read)(const ibv_device_attr_ex&);
};

std::span<const device_field<device_limits>> limit_fields();
std::span<const device_field<device_masks>> mask_fields();

device_attributes decode_device(const ibv_device_attr_ex& raw);
// `rate` is the port's file of that name in sysfs, or empty.
port_attributes decode_port(std::uint32_t number, const ibv_port_attr& raw, std::string_view rate);
gid_entry decode_gid(const ibv_gid_entry& raw, std::string network_device);

}  // namespace cordma::detail
