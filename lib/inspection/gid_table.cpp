#include <net/if.h>

#include <array>
#include <cerrno>

#include <cordma/lib/inspection/decoding.hpp>
#include <cordma/lib/inspection/gid_table.hpp>

namespace cordma::detail {
namespace {

std::string interface_name(std::uint32_t index) {
  std::array<char, IF_NAMESIZE> name{};
  return index != 0 && ::if_indextoname(index, name.data()) != nullptr ? name.data() : "";
}

// sysfs gives InfiniBand and RoCE v1 the same name, and kernels before RoCE v2 lack the file.
ibv_gid_type type_in_sysfs(const ibv_context& context, const port_attributes& port,
                           std::uint32_t index) {
  if (read_port_file(context, port.number, text("gid_attrs/types/", index)) == "RoCE v2") {
    return IBV_GID_TYPE_ROCE_V2;
  }
  const bool is_roce =
      port.layer == link_layer::ethernet && context.device->transport_type == IBV_TRANSPORT_IB;
  return is_roce ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_IB;
}

}  // namespace

result<std::vector<gid_entry>> read_gids_at_once(ibv_context& context,
                                                 std::span<const port_attributes> ports) {
  std::size_t room = 0;
  for (const port_attributes& port : ports) room += port.gid_table_size;
  std::vector<gid_entry> found;
  if (room == 0) return found;
  std::vector<ibv_gid_entry> raw(room);
  const ssize_t count = ::ibv_query_gid_table(&context, raw.data(), raw.size(), 0);
  if (count < 0) {
    const int number = static_cast<int>(-count);
    const bool lacks_ioctl = number == EPROTONOSUPPORT || number == ENOTTY;
    return from_errno("ibv_query_gid_table", lacks_ioctl ? EOPNOTSUPP : number);
  }
  for (const ibv_gid_entry& each : std::span(raw).first(static_cast<std::size_t>(count))) {
    found.push_back(decode_gid(each, interface_name(each.ndev_ifindex)));
  }
  return found;
}

result<std::vector<gid_entry>> read_gids_one_by_one(ibv_context& context,
                                                    std::span<const port_attributes> ports) {
  std::vector<gid_entry> found;
  for (const port_attributes& port : ports) {
    for (std::uint32_t index = 0; index < port.gid_table_size; ++index) {
      ibv_gid_entry raw{.gid_index = index, .port_num = port.number};
      if (::ibv_query_gid(&context, static_cast<std::uint8_t>(port.number), static_cast<int>(index),
                          &raw.gid) != 0) {
        return from_errno("ibv_query_gid", errno);
      }
      if (raw.gid.global.subnet_prefix == 0 && raw.gid.global.interface_id == 0) continue;
      raw.gid_type = type_in_sysfs(context, port, index);
      found.push_back(
          decode_gid(raw, read_port_file(context, port.number, text("gid_attrs/ndevs/", index))));
    }
  }
  return found;
}

}  // namespace cordma::detail
