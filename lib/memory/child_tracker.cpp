#include <fcntl.h>
#include <sys/mman.h>

#include <utility>

#include <cordma/lib/memory/child_tracker.hpp>

namespace cordma::detail {

bool child_tracker::may_have_children() {
  if (page_.bytes().empty()) return true;
  page_ = {};
  const bool is_mapped_elsewhere = ::fcntl(file_.get(), F_ADD_SEALS, F_SEAL_WRITE) != 0;
  is_mapped_elsewhere ? map() : renew();
  return is_mapped_elsewhere;
}

void child_tracker::renew() {
  file_ = {};
  file_ = file_descriptor::opened_by(
      [] { return ::memfd_create("cordma-children", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  map();
}

void child_tracker::map() {
  auto place = mapping::anonymous(page_size());
  if (place && ::mmap(place->bytes().data(), page_size(), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED, file_.get(), 0) != MAP_FAILED) {
    page_ = std::move(*place);
  }
}

}  // namespace cordma::detail
