#include <algorithm>
#include <cerrno>
#include <mutex>

#include <cordma/lib/base/first_line.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/device.hpp>

namespace cordma::detail {
namespace {

constexpr std::uint32_t soft_roce_vendor = 0xffffff;
// Some devices share one budget of reads among all queue pairs, so none asks for the maximum.
constexpr int preferred_read_depth = 16;

// Guards each device's `blocks_` and `removed_`, since a block may outlive its device.
constinit process_mutex registered_blocks_mutex;

device_traits traits_of(ibv_device& adapter, const ibv_device_attr& limits) {
  const auto read_depth = [](int most) {
    return static_cast<std::uint8_t>(std::min(most, preferred_read_depth));
  };
  constexpr unsigned window_flags = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  const bool is_soft_roce = limits.vendor_id == soft_roce_vendor || limits.vendor_id == 0;
  return {
      .name = ::ibv_get_device_name(&adapter),
      .numa_node = numa_node_of(adapter),
      .max_queue_depth = static_cast<std::uint32_t>(limits.max_qp_wr),
      .max_shared_receives = static_cast<std::uint32_t>(limits.max_srq > 0 ? limits.max_srq_wr : 0),
      .max_gather = static_cast<std::uint32_t>(limits.max_sge),
      .max_completion_entries = static_cast<std::uint32_t>(limits.max_cqe),
      .max_reads_issued = read_depth(limits.max_qp_init_rd_atom),
      .max_reads_served = read_depth(limits.max_qp_rd_atom),
      .is_iwarp = adapter.transport_type == IBV_TRANSPORT_IWARP,
      .has_atomics = limits.atomic_cap != IBV_ATOMIC_NONE,
      .has_windows = (limits.device_cap_flags & window_flags) != 0,
      .binds_need_idle_queue = is_soft_roce,
      .windows_ignore_bounds = is_soft_roce,
  };
}

}  // namespace

int free_memory_window(ibv_mw* window) { return ::ibv_dealloc_mw(window); }

result<protection_domain> make_protection_domain(ibv_context& device) {
  protection_domain domain(::ibv_alloc_pd(&device));
  if (!domain) return from_errno("ibv_alloc_pd", errno);
  return domain;
}

result<memory_region> make_memory_region(ibv_pd& domain, std::span<std::byte> bytes,
                                         unsigned access, std::optional<std::uint64_t> address) {
  const std::uint64_t first = address.value_or(reinterpret_cast<std::uintptr_t>(bytes.data()));
  memory_region region(::ibv_reg_mr_iova2(&domain, bytes.data(), bytes.size(), first, access));
  if (region) return region;
  const int number = errno;
  std::string detail = describe_errno(text("ibv_reg_mr of ", bytes.size(), " bytes"), number);
  if (number == EFAULT) {
    detail += (access & IBV_ACCESS_LOCAL_WRITE) != 0
                  ? "; all of it must be mapped and writable, or else use register_read_only"
                  : "; all of it must be mapped, and before Linux 6.2 a read-only file must be "
                    "mapped with MAP_PRIVATE";
  }
  return with_pinning_advice(std::move(detail), number);
}

result<memory_window> make_memory_window(ibv_pd& domain) {
  memory_window window(::ibv_alloc_mw(&domain, IBV_MW_TYPE_2));
  if (!window) return from_errno("ibv_alloc_mw", errno);
  return window;
}

int numa_node_of(const ibv_device& adapter) {
  return static_cast<int>(
      number_in_file(text(adapter.ibdev_path, "/device/numa_node")).value_or(-1));
}

result<std::shared_ptr<device>> device::open(std::shared_ptr<ibv_context> context) {
  ibv_device_attr limits{};
  if (const int number = ::ibv_query_device(context.get(), &limits); number != 0) {
    return from_errno("ibv_query_device", number);
  }
  auto domain = make_protection_domain(*context);
  if (!domain) return domain.error();
  device_traits traits = traits_of(*context->device, limits);
  // With make_shared, a weak_ptr keeps the storage.
  return std::make_shared<device>(std::move(context), std::move(*domain), std::move(traits));
}

device::~device() {
  const std::lock_guard lock(registered_blocks_mutex);
  while (!blocks_.empty()) take_front(blocks_).region.reset();
}

device::registered_block::~registered_block() {
  const std::lock_guard lock(registered_blocks_mutex);
  unlink();
  if (!owner) region.reset();  // Only the lock keeps the domain alive meanwhile.
}

void device::on_removal() {
  events_.notify_removal();
  const std::lock_guard lock(registered_blocks_mutex);
  removed_ = true;
  for (registered_block& each : blocks_) each.owner.reset();
}

result<mapping> device::map_nearby(std::size_t size) const {
  auto pages = mapping::anonymous(size);
  if (pages) (void)placement{.device_node = traits_.numa_node}.apply_to(*pages);
  return pages;
}

result<ibv_mr*> device::add_region(block& memory) {
  unsigned access = IBV_ACCESS_LOCAL_WRITE;
  if (traits_.has_windows) access |= IBV_ACCESS_MW_BIND;
  // On iWARP the answer to a read arrives as a remote write.
  if (traits_.is_iwarp) access |= IBV_ACCESS_REMOTE_WRITE;
  // The kernel pins for writing with any of these, even with only the right to bind windows.
  if (memory.is_read_only()) access = 0;
  const auto added = memory.find_or_add(this, [&]() -> result<std::unique_ptr<registration>> {
    auto region = make_memory_region(domain(), memory.bytes(), access);
    if (!region) return region.error();
    auto made = std::make_unique<registered_block>();
    made->storage = weak_from_this();
    made->region = std::move(*region);
    const std::lock_guard lock(registered_blocks_mutex);
    if (!removed_) made->owner = shared_from_this();
    blocks_.push_back(*made);
    return std::unique_ptr<registration>(std::move(made));
  });
  if (!added) return added.error();
  return region_in(**added);
}

}  // namespace cordma::detail
