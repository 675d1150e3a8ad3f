// libfabric is loaded at run time: merely linking Debian's costs each start 0.2 s, and six signals.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail::ofi {

// From any thread. The first success takes the time, and leaves the signal handlers as they were.
result<> load_library();

// All its other functions are inline.
struct entry_points {
  decltype(&::fi_getinfo) getinfo;
  decltype(&::fi_dupinfo) dupinfo;
  decltype(&::fi_freeinfo) freeinfo;
  decltype(&::fi_fabric) fabric;
  decltype(&::fi_strerror) strerror;
};

// Once it is loaded.
const entry_points& library();

inline constexpr std::uint32_t api_version = FI_VERSION(1, 11);

struct info_deleter {
  void operator()(fi_info* info) const { library().freeinfo(info); }
};
using info_handle = std::unique_ptr<fi_info, info_deleter>;

struct closer {
  template <class Object>
  void operator()(Object* object) const {
    ::fi_close(&object->fid);
  }
};
template <class Object>
using handle = std::unique_ptr<Object, closer>;

}  // namespace cordma::detail::ofi
