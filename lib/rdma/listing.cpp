#include <rdma/rdma_cma.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/listing.hpp>

namespace cordma::detail {

result<context_list> context_list::fetch() {
  if (auto spare = require_spare_descriptors(); !spare) return spare.error();
  int count = 0;
  errno = 0;
  if (ibv_context** contexts = ::rdma_get_devices(&count)) {
    context_list listed;
    listed.owner_.reset(contexts, ::rdma_free_devices);
    listed.all_ = {contexts, static_cast<std::size_t>(count)};
    if (count != 0) return listed;
  } else if (is_shortage(errno)) {
    return from_errno("rdma_get_devices", errno);
  }
  // Each device that it opens takes some.
  if (auto spare = require_spare_descriptors(); !spare) return spare.error();
  return context_list();
}

result<> require_spare_descriptors() {
  std::array<file_descriptor, 4> trials;
  for (file_descriptor& each : trials) {
    each = file_descriptor(::eventfd(0, EFD_CLOEXEC));
    if (!each) return from_errno("looking for RDMA devices", errno);
  }
  return {};
}

error no_device_named(std::string_view name, std::span<const std::string> present) {
  std::string detail = text("none is named \"", name, "\"; this process can see");
  for (const std::string& each : present) detail += text(" ", each);
  return {errc::no_device, present.empty() ? detail + " none at all" : detail};
}

bool is_shortage(int number) { return number == ENOMEM || number == EMFILE || number == ENFILE; }

result<> require_device() {
  const auto contexts = context_list::fetch();
  if (!contexts) return contexts.error();
  if (!contexts->all().empty()) return {};
  if (::access("/dev/infiniband/rdma_cm", R_OK | W_OK) != 0 && errno == EACCES) {
    return error(errc::no_device, "this user may not open the files in /dev/infiniband");
  }
  return error(errc::no_device,
               "`rdma link` should list one. With no adapter, make a Soft-RoCE device: `sudo "
               "modprobe rdma_rxe && sudo rdma link add rxe0 type rxe netdev eth0`, and install "
               "ibverbs-providers. In a container, pass /dev/infiniband in");
}

}  // namespace cordma::detail
