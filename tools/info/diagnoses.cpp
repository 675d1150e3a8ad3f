// Finds common faults in the set-up of a host and its devices, and says how to fix them.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <cordma/cordma.hpp>
#include <cordma/lib/error/explain.hpp>

#include "tools/info/survey.hpp"

namespace info {
namespace {

using cordma::detail::text;
using problems = std::vector<problem>;

// Distributions give 64 KiB or 8 MiB, which a few connections or one large buffer use up.
constexpr rlim_t ample_locked_memory = rlim_t{64} << 20;

constexpr const char* permission_fix =
    "`sudo chmod a+rw /dev/infiniband/uverbs* /dev/infiniband/rdma_cm`; the udev rules of the "
    "rdma-core package do that at each boot. Give a container `--device /dev/infiniband`.";

problem lack_of_devices() {
  std::error_code absent;
  if (!std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent) {
    return {"no_device", "The kernel has an RDMA device, but libibverbs finds none.",
            "Install ibverbs-providers, and `sudo modprobe ib_uverbs`. Give a container `--device "
            "/dev/infiniband`."};
  }
  return {"no_device", "This host has no RDMA device. Shared memory and TCP need none.",
          "Load the adapter's driver. With no adapter, make a Soft-RoCE device on an interface "
          "such as eth0: `sudo modprobe rdma_rxe && sudo rdma link add rxe0 type rxe netdev eth0`, "
          "and install ibverbs-providers."};
}

void check_connection_manager(problems& found) {
  if (::access("/dev/infiniband/rdma_cm", R_OK | W_OK) == 0) return;
  if (errno == ENOENT) {
    found.push_back({"no_rdma_cm", "/dev/infiniband/rdma_cm is missing, so nothing can connect.",
                     "`sudo modprobe rdma_ucm`. Give a container `--device /dev/infiniband`."});
  } else {
    found.push_back(
        {"no_permission", "This user may not open /dev/infiniband/rdma_cm.", permission_fix});
  }
}

// Every interface that is up has a link-local one.
bool has_routable_address(const cordma::gid_entry& entry) {
  return !entry.ip_address.empty() && !entry.ip_address.starts_with("fe80:");
}

std::string fix_for_inactive(const cordma::port_attributes& port, const std::string& interface) {
  if (port.layer == cordma::link_layer::ethernet) {
    return text("`sudo ip link set ", interface, " up`, and check the cable and the switch.");
  }
  if (port.physical_state == cordma::physical_port_state::link_up) {
    return "The link is up, but no subnet manager has set it up. Run opensm on one host.";
  }
  return "Check the cable and the switch; `ibportstate` enables a disabled port.";
}

void check_port(const device_survey& device, const cordma::port_attributes& port, problems& found) {
  std::string interface = "INTERFACE";
  bool has_address = false;
  for (const cordma::gid_entry& each : device.gids) {
    if (each.port != port.number) continue;
    if (!each.network_device.empty()) interface = each.network_device;
    has_address |= has_routable_address(each);
  }
  const std::string subject = text("Port ", port.number, " of ", device.identity.name);
  if (port.state != cordma::port_state::active && port.state != cordma::port_state::active_defer) {
    found.push_back({"port_down",
                     text(subject, " is not active: its state is ", to_string(port.state), "."),
                     fix_for_inactive(port, interface)});
  }
  const bool is_roce = port.layer == cordma::link_layer::ethernet &&
                       device.identity.transport == cordma::device_transport::infiniband;
  if (is_roce && !has_address) {
    found.push_back({"no_ip_address",
                     text(subject, " is RoCE, and has no IP address beyond a link-local one."),
                     text("`sudo ip address add ADDRESS/PREFIX dev ", interface, "`.")});
  }
}

void check_device(const device_survey& device, problems& found) {
  if (!device.failure) {
    for (const cordma::port_attributes& port : device.ports) check_port(device, port, found);
  } else if (*device.failure == cordma::errc::access_denied) {
    found.push_back({"no_permission", text("This user may not open ", device.identity.name, "."),
                     permission_fix});
  } else {
    found.push_back({"device_failed", text(device.identity.name, ": ", device.failure->message()),
                     "See what its driver says in `dmesg`."});
  }
}

void check_locked_memory(problems& found) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= ample_locked_memory) return;
  found.push_back({"low_locked_memory",
                   text("The locked-memory limit is ", limit.rlim_cur / 1024,
                        " KiB. Without CAP_IPC_LOCK, all memory for RDMA must fit in that."),
                   "`ulimit -l unlimited`, after `* - memlock unlimited` in "
                   "/etc/security/limits.conf; LimitMEMLOCK=infinity in a systemd unit; or "
                   "`--ulimit memlock=-1` for a container."});
}

void check_io_uring(problems& found) {
  try {
    const cordma::uring_reactor trial;
  } catch (const cordma::failure& thrown) {
    found.push_back({"io_uring_refused", text("No uring_reactor can be made: ", thrown.what()),
                     "make_reactor() falls back to Asio. For io_uring, `sudo sysctl "
                     "kernel.io_uring_disabled=0`, and allow io_uring_setup and io_uring_enter in "
                     "a container's seccomp profile."});
  }
}

}  // namespace

problems diagnose(const std::vector<device_survey>& devices) {
  problems found;
  if (devices.empty()) {
    found.push_back(lack_of_devices());
  } else {
    check_connection_manager(found);
  }
  for (const device_survey& each : devices) check_device(each, found);
  check_locked_memory(found);
  check_io_uring(found);
  return found;
}

}  // namespace info
