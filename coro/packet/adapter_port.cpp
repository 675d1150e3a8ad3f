#include <cordma/coro/packet/adapter_port.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/device_registry.hpp>
#include <cordma/lib/rdma/listing.hpp>

namespace cordma::detail {
namespace {

result<adapter_port> steering_port_of(ibv_context& context, std::int64_t number) {
  ibv_device_attr limits{};
  if (const int failed = ::ibv_query_device(&context, &limits); failed != 0) {
    return from_errno("ibv_query_device", failed);
  }
  if ((limits.device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING) == 0) {
    return error(errc::unsupported,
                 text(::ibv_get_device_name(context.device), " has no flow steering"));
  }
  auto adapter = shared_device(context);
  if (!adapter) return adapter.error();
  // An adapter that shows each port as a device calls each of them 1.
  if (number > limits.phys_port_cnt) number = 1;
  return adapter_port{std::move(*adapter), static_cast<std::uint8_t>(number)};
}

}  // namespace

result<adapter_port> adapter_port::behind(const network_interface& where) {
  const auto listed = context_list::fetch();
  if (!listed) return listed.error();
  for (ibv_context* each : listed->all()) {
    const std::string folder = text(each->device->ibdev_path, "/device/net/", where.name);
    if (!where.is_described_by(folder)) continue;
    return steering_port_of(*each, number_in_file(folder + "/dev_port").value_or(0) + 1);
  }
  return error(errc::unsupported, "no usable RDMA adapter has this interface");
}

std::optional<std::uint64_t> adapter_port::frames_without_buffer() const {
  return number_in_file(
      text(adapter->native().device->ibdev_path, "/ports/", number, "/hw_counters/out_of_buffer"));
}

}  // namespace cordma::detail
