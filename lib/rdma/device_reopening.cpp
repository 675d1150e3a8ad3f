#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/standard_streams.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/device_reopening.hpp>

namespace cordma::detail {
namespace {

struct reopened_context {
  const ibv_context* original;  // librdmacm's
  std::shared_ptr<ibv_context> context;
};

// A device may have several, because setuid gives each thread credentials of its own.
constinit process_wide<std::vector<reopened_context>> reopened_contexts;

const ibv_context* original_of(const std::vector<reopened_context>& all, const ibv_context* given) {
  const auto found =
      std::ranges::find(all, given, [](const auto& each) { return each.context.get(); });
  return found != all.end() ? found->original : given;
}

}  // namespace

// The kernel checks the credentials first, and then rejects the empty command.
bool is_stale(int fd) { return ::write(fd, "", 0) < 0 && errno == EACCES; }

error stale_descriptor(std::string_view call) {
  return {errc::device_error,
          text(describe_errno(call, EACCES),
               "; the kernel refuses what was opened for RDMA before a change of user or group "
               "(setuid), so listen or connect again after it")};
}

result<std::shared_ptr<ibv_context>> reopen(ibv_context& stale) {
  const auto all = reopened_contexts.lock();
  const ibv_context* const original = original_of(*all, &stale);
  for (const reopened_context& each : *all) {
    if (each.original == original && !is_stale(each.context->cmd_fd)) return each.context;
  }
  const standard_streams_reserved meanwhile;
  ibv_context* const opened = ::ibv_open_device(stale.device);
  if (opened == nullptr) {
    const int number = errno;
    return from_errno(text("ibv_open_device of ", ::ibv_get_device_name(stale.device),
                           " after a fork or a change of user"),
                      number);
  }
  all->push_back({original, {opened, ::ibv_close_device}});
  return all->back().context;
}

// librdmacm keeps its own pointer to the device, and uses this one only for the queue pair.
result<std::shared_ptr<ibv_context>> reopen_if_stale(rdma_cm_id& id) {
  if (id.verbs == nullptr || !is_stale(id.verbs->cmd_fd)) return nullptr;
  auto reopened = reopen(*id.verbs);
  if (reopened) id.verbs = reopened->get();
  return reopened;
}

std::vector<const ibv_context*> forget_reopened(const ibv_context* context) {
  const auto all = reopened_contexts.lock();
  const ibv_context* const original = original_of(*all, context);
  std::vector<const ibv_context*> of_device{original};
  for (const reopened_context& each : *all) {
    if (each.original == original) of_device.push_back(each.context.get());
  }
  std::erase_if(*all, [&](const reopened_context& each) { return each.original == original; });
  return of_device;
}

}  // namespace cordma::detail
