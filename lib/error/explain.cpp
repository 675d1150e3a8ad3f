#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/error/mapping_limit.hpp>

namespace cordma::detail {
namespace {

errc kind_of_errno(int number) {
  const auto is_among = [number](auto... numbers) { return ((number == numbers) || ...); };
  if (is_among(ENOMEM, ENOSPC, ENOBUFS, EMFILE, ENFILE, EAGAIN)) return errc::resource_limit;
  if (is_among(EADDRINUSE)) return errc::address_in_use;
  if (is_among(ECONNREFUSED)) return errc::refused;
  if (is_among(EADDRNOTAVAIL, EHOSTUNREACH, ENETUNREACH, ENETDOWN)) return errc::unreachable;
  if (is_among(ETIMEDOUT)) return errc::timed_out;
  if (is_among(ENODEV)) return errc::no_device;
  if (is_among(EACCES, EPERM)) return errc::access_denied;
  if (is_among(EINVAL, EBADF, EFAULT)) return errc::invalid_argument;
  if (is_among(ENOSYS, EOPNOTSUPP, EAFNOSUPPORT)) return errc::unsupported;
  return errc::device_error;
}

rlim_t soft_limit(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur;
}

// pthread_create gives EAGAIN if it cannot map a stack.
std::string mapping_advice(int number) {
  const auto limit = number == ENOMEM || number == EAGAIN ? reached_mapping_limit() : std::nullopt;
  if (!limit) return {};
  return text("; the process is at its limit of ", *limit,
              " memory mappings; raise it with `sysctl vm.max_map_count`, or use fewer and larger "
              "buffers");
}

}  // namespace

std::string describe_errno(std::string_view call, int number) {
  return text(call, ": ", std::generic_category().message(number), " (errno ", number, ")");
}

error with_advice(std::string detail, int number) {
  if (number == EMFILE) {
    detail += text("; the descriptor limit (RLIMIT_NOFILE) is ", soft_limit(RLIMIT_NOFILE),
                   "; raise it with `ulimit -n`");
  }
  return {kind_of_errno(number), detail + mapping_advice(number)};
}

error with_pinning_advice(std::string detail, int number) {
  const rlim_t limit = soft_limit(RLIMIT_MEMLOCK);
  const bool over_limit = number == ENOMEM || (number == EPERM && limit == 0);
  if (!over_limit || limit == RLIM_INFINITY) return with_advice(std::move(detail), number);
  return {errc::resource_limit,
          text(detail, "; the locked-memory limit (RLIMIT_MEMLOCK) is ", limit,
               " bytes; raise it with `ulimit -l`, LimitMEMLOCK= in a systemd unit, or "
               "`--ulimit memlock=-1` for a container")};
}

error from_errno(std::string_view call, int number) {
  return with_advice(describe_errno(call, number), number);
}

error from_pinning_errno(std::string_view call, int number) {
  const std::string detail = describe_errno(call, number);
  const std::string advice = mapping_advice(number);
  return advice.empty() ? with_pinning_advice(detail, number)
                        : error(errc::resource_limit, detail + advice);
}

error rejection(std::string_view detail, std::span<const std::byte> private_data) {
  std::string_view reason(reinterpret_cast<const char*>(private_data.data()), private_data.size());
  reason = reason.substr(0, reason.find_last_not_of('\0') + 1);
  const bool readable =
      !reason.empty() && std::ranges::all_of(reason, [](char c) { return c >= ' ' && c <= '~'; });
  return error_access::rejection(
      readable ? text(detail, ", saying \"", reason, "\"") : text(detail), private_data);
}

std::string describe_exception(const std::exception_ptr& escaped) {
  try {
    std::rethrow_exception(escaped);
  } catch (const std::exception& problem) {
    return problem.what();
  } catch (...) {
    return "no std::exception";
  }
}

std::string printable(std::span<const std::byte> bytes) {
  std::string shown;
  for (const std::byte each : bytes) {
    const auto code = static_cast<unsigned char>(each);
    if (code >= 0x80 && code < 0xa0 && shown.ends_with('\xc2')) {  // one of UTF-8's
      shown.back() = '?';
    } else {
      shown += code < ' ' || code == 0x7f ? '?' : static_cast<char>(code);
    }
  }
  return shown;
}

error concerning(std::string_view subject, const error& cause) {
  const std::string_view known = error_access::detail(cause);
  const std::string detail = text(subject, known.empty() ? "" : ": ", known);
  if (cause == errc::rejected) return error_access::rejection(detail, cause.private_data());
  return {error_access::kind(cause), detail};
}

error combined(std::span<const error> failures) {
  if (failures.size() == 1) return failures.front();
  // A missing transport is the least informative failure, and a missing listener only a little
  // more.
  const auto weight = [](const error& each) {
    if (each == errc::unsupported) return -1;
    if (each == errc::no_device) return 0;
    if (each == errc::unreachable) return 1;
    return each == errc::refused ? 2 : 3;
  };
  std::string detail = "each way failed";
  for (const error& each : failures) detail += text("\n  ", each.message());
  return {error_access::kind(*std::ranges::max_element(failures, {}, weight)), detail};
}

}  // namespace cordma::detail
