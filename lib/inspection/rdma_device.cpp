#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/inspection/decoding.hpp>
#include <cordma/lib/inspection/gid_table.hpp>
#include <cordma/lib/inspection/rdma_device.hpp>
#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/rdma/device_registry.hpp>

namespace cordma {
namespace {

struct verbs_device_list {
  std::shared_ptr<ibv_device*[]> owner;
  std::span<ibv_device*> devices;
};

result<verbs_device_list> list_verbs_devices() {
  if (auto spare = detail::require_spare_descriptors(); !spare) return spare.error();
  int count = 0;
  ibv_device** first = ::ibv_get_device_list(&count);
  if (first != nullptr) {
    return verbs_device_list{{first, ::ibv_free_device_list},
                             {first, static_cast<std::size_t>(count)}};
  }
  if (detail::is_shortage(errno)) return detail::from_errno("ibv_get_device_list", errno);
  return verbs_device_list{};
}

device_identity identity_of(ibv_device& adapter) {
  device_identity made{
      .name = ::ibv_get_device_name(&adapter),
      .node_guid = {be64toh(::ibv_get_device_guid(&adapter))},
      .transport = static_cast<device_transport>(adapter.transport_type),
  };
  made.numa_node = detail::numa_node_of(adapter);
  return made;
}

error failure_to_open(const ibv_device& adapter, int number) {
  // After a refusal libibverbs tries other paths, and reports only the errno of the last.
  const std::string path = detail::text("/dev/infiniband/", adapter.dev_name);
  if (::access(path.c_str(), R_OK | W_OK) != 0 && (errno == EACCES || errno == EPERM)) {
    return {errc::access_denied, detail::text("this user may not read and write ", path)};
  }
  return detail::from_errno("ibv_open_device", number);
}

// Each call on a device that the kernel has taken away gives EIO.
error failure_of_query(const device_identity& asked, std::string_view call, int number) {
  const std::string words = detail::text(asked.name, ": ", detail::describe_errno(call, number));
  return number == EIO ? error(errc::device_removed, words) : detail::with_advice(words, number);
}

error moved_from_device() { return {errc::invalid_argument, "the rdma_device was moved from"}; }

}  // namespace

result<std::vector<device_identity>> list_devices() {
  const auto listed = list_verbs_devices();
  if (!listed) return listed.error();
  std::vector<device_identity> all;
  for (ibv_device* each : listed->devices) all.push_back(identity_of(*each));
  std::ranges::sort(all, {}, &device_identity::name);
  return all;
}

// Opens its own ibv_context, because librdmacm would open all devices and never close them.
result<rdma_device> rdma_device::open(std::string_view name) {
  const auto listed = list_verbs_devices();
  if (!listed) return listed.error();
  std::vector<std::string> others;
  for (ibv_device* each : listed->devices) {
    if (others.emplace_back(::ibv_get_device_name(each)) != name) continue;
    ibv_context* opened = ::ibv_open_device(each);
    if (opened == nullptr) return failure_to_open(*each, errno);
    std::shared_ptr<ibv_context> owned(opened, ::ibv_close_device);
    return rdma_device(std::move(owned), identity_of(*each));
  }
  return detail::no_device_named(name, others);
}

result<device_attributes> rdma_device::attributes() const {
  if (!context_) return moved_from_device();
  ibv_device_attr_ex raw{};
  if (const int number = ::ibv_query_device_ex(context_.get(), nullptr, &raw); number != 0) {
    return failure_of_query(identity_, "ibv_query_device_ex", number);
  }
  return detail::decode_device(raw);
}

result<std::vector<port_attributes>> rdma_device::ports() const {
  const auto whole = attributes();
  if (!whole) return whole.error();
  constexpr std::uint32_t highest_in_verbs = std::numeric_limits<std::uint8_t>::max();
  std::vector<port_attributes> all;
  for (std::uint32_t port = 1; port <= std::min(whole->port_count, highest_in_verbs); ++port) {
    ibv_port_attr raw{};
    const int number = ibv_query_port(context_.get(), static_cast<std::uint8_t>(port), &raw);
    if (number != 0) return failure_of_query(identity_, "ibv_query_port", number);
    all.push_back(detail::decode_port(port, raw, detail::read_port_file(*context_, port, "rate")));
  }
  return all;
}

result<std::vector<gid_entry>> rdma_device::gids() const {
  const auto all = ports();
  if (!all) return all.error();
  auto table = detail::read_gids_at_once(*context_, *all);
  if (table.error() == errc::unsupported) return detail::read_gids_one_by_one(*context_, *all);
  return table;
}

result<std::uint64_t> rdma_device::raw_clock() const {
  if (!context_) return moved_from_device();
  ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  int number = ::ibv_query_rt_values_ex(context_.get(), &values);
  if (number == 0 && (values.comp_mask & IBV_VALUES_MASK_RAW_CLOCK) == 0) number = EOPNOTSUPP;
  if (number != 0) return failure_of_query(identity_, "ibv_query_rt_values_ex", number);
  // It is a timespec only in form: providers count ticks in it.
  return static_cast<std::uint64_t>(values.raw_clock.tv_sec) * 1'000'000'000 +
         static_cast<std::uint64_t>(values.raw_clock.tv_nsec);
}

}  // namespace cordma
