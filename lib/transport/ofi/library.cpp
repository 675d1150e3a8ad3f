#include <dlfcn.h>

#include <cstdlib>
#include <mutex>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/signals.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {
namespace {

entry_points loaded_calls{};

template <class Function>
bool find_symbol(void* shared_object, const char* name, Function*& found) {
  found = reinterpret_cast<Function*>(::dlsym(shared_object, name));
  return found != nullptr;
}

}  // namespace

const entry_points& library() { return loaded_calls; }

result<> load_library() {
  const library_call meanwhile;
  static constinit process_mutex mutex;
  const std::lock_guard lock(mutex);
  if (loaded_calls.getinfo != nullptr) return {};

  const signals_blocked until_restored;
  const handlers_restored afterwards;
  void* const opened = ::dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  entry_points calls{};
  if (opened == nullptr || !find_symbol(opened, "fi_getinfo", calls.getinfo) ||
      !find_symbol(opened, "fi_dupinfo", calls.dupinfo) ||
      !find_symbol(opened, "fi_freeinfo", calls.freeinfo) ||
      !find_symbol(opened, "fi_fabric", calls.fabric) ||
      !find_symbol(opened, "fi_strerror", calls.strerror)) {
    return error(errc::unsupported,
                 text("dlopen: ", ::dlerror(), "; install libfabric (Debian's libfabric1)"));
  }
  // The first query starts the providers, which is slow too, and may load further libraries.
  fi_info* providers = nullptr;
  if (calls.getinfo(api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0) {
    calls.freeinfo(providers);
  }
  loaded_calls = calls;
  return {};
}

error queue_error::during(std::string_view call) const { return failed(call, code, this); }

error failed(std::string_view call, ssize_t code, const queue_error* entry) {
  const int number = static_cast<int>(std::abs(code));
  std::string detail =
      text(call, ": ", library().strerror(number), " (libfabric code ", number, ")");
  if (entry != nullptr) {
    // The text for 0 is "Success", which only means that it gave no cause.
    detail += text("; the provider says ",
                   entry->provider_code == 0 ? "no more" : text("\"", entry->provider_text, "\""),
                   " (its code ", entry->provider_code, ")");
  }
  switch (number) {
    case FI_ETRUNC:
    case FI_ENOPROTOOPT:
      return {errc::protocol_error, detail};
    case FI_ENODATA:
      return {errc::unreachable, detail};
    default:
      return call == "fi_mr_reg" ? with_pinning_advice(std::move(detail), number)
                                 : with_advice(std::move(detail), number);
  }
}

}  // namespace cordma::detail::ofi
