// Loads libfabric, owns its objects and translates its errors. It is loaded at run time, because
// merely linking Debian's build costs each start 0.2 s and replaces six signal handlers.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/transport/ofi/library_call.hpp>

namespace cordma::detail::ofi {

// Any thread may call it. The first successful call is slow, and leaves the signal handlers as they
// were.
result<> load_library();

// The functions that libfabric exports. All its others are inline.
struct entry_points {
  decltype(&::fi_getinfo) getinfo;
  decltype(&::fi_dupinfo) dupinfo;
  decltype(&::fi_freeinfo) freeinfo;
  decltype(&::fi_fabric) fabric;
  decltype(&::fi_strerror) strerror;
};

// Valid once the library is loaded.
const entry_points& library();

inline constexpr std::uint32_t api_version = FI_VERSION(1, 11);

struct info_deleter {
  void operator()(fi_info* info) const { library().freeinfo(info); }
};
using info_handle = std::unique_ptr<fi_info, info_deleter>;

struct closer {
  template <class Object>
  void operator()(Object* object) const {
    const library_call meanwhile;
    ::fi_close(&object->fid);
  }
};
template <class Object>
using handle = std::unique_ptr<Object, closer>;

// An error entry of an event queue or a completion queue.
struct queue_error {
  error during(std::string_view call) const;

  int code = 0;
  int provider_code = 0;
  std::string provider_text;
};

// Translates a libfabric error code, which may have either sign.
error failed(std::string_view call, ssize_t code, const queue_error* entry = nullptr);

// Translates a call's return value.
inline result<> check(std::string_view call, ssize_t returned) {
  if (returned >= 0) return {};
  return failed(call, returned);
}

}  // namespace cordma::detail::ofi
