#include <endian.h>

#include <cstdint>
#include <string_view>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/path_mtu.hpp>

namespace cordma::detail {
namespace {

// Null on iWARP, where TCP agrees on the size of its segments.
const ibv_sa_path_rec* path_of(const cm_id& id) {
  const rdma_route& route = id.native()->route;
  return route.num_paths > 0 ? route.path_rec : nullptr;
}

// Clients compare these words, so they must stay as they are.
std::string objection_for(int mtu) {
  return text("the server's RDMA MTU is only ", 128 << mtu, "; give both interfaces the same MTU");
}

// A field of a path record, with the selector that means "exactly" in its top two bits.
std::uint8_t exactly(int value) { return static_cast<std::uint8_t>(2 << 6 | value); }

ibv_path_data with_mtu(const ibv_sa_path_rec& path, int mtu) {
  return {.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
          .path = {.dgid = path.dgid,
                   .sgid = path.sgid,
                   .dlid = path.dlid,
                   .slid = path.slid,
                   .flowlabel_hoplimit = htobe32(be32toh(path.flow_label) << 8 | path.hop_limit),
                   .tclass = path.traffic_class,
                   .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
                   .pkey = path.pkey,
                   .qosclass_sl = htobe16(path.sl),
                   .mtu = exactly(mtu),
                   .rate = exactly(path.rate),
                   .packetlifetime = exactly(path.packet_life_time)}};
}

}  // namespace

// On InfiniBand the subnet manager has chosen an MTU that fits the whole path.
std::optional<std::string> mtu_objection(const cm_id& request) {
  const ibv_sa_path_rec* const path = path_of(request);
  ibv_port_attr port{};
  if (path == nullptr ||
      ibv_query_port(request.native()->verbs, request.native()->port_num, &port) != 0 ||
      port.link_layer != IBV_LINK_LAYER_ETHERNET || port.active_mtu < IBV_MTU_256 ||
      path->mtu <= port.active_mtu) {
    return std::nullopt;
  }
  return objection_for(port.active_mtu);
}

std::optional<ibv_path_data> path_after_objection(const cm_id& rejected,
                                                  std::span<const std::byte> reason) {
  const ibv_sa_path_rec* const path = path_of(rejected);
  if (path == nullptr) return std::nullopt;
  const std::string_view words(reinterpret_cast<const char*>(reason.data()), reason.size());
  for (int mtu = IBV_MTU_256; mtu < path->mtu && mtu < IBV_MTU_4096; ++mtu) {
    if (words.starts_with(objection_for(mtu))) return with_mtu(*path, mtu);
  }
  return std::nullopt;
}

}  // namespace cordma::detail
