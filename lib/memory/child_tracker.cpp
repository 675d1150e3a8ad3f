#include <fcntl.h>
#include <sys/mman.h>

#include <utility>

#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/memory/child_tracker.hpp>

namespace cordma::detail {

bool child_tracker::update() {
  const bool any_has_gone = forget_empty_generations();
  if (latest() != current_ || past_.size() == most_past_generations) return any_has_gone;
  begin_generation();
  return forget_empty_generations() || any_has_gone;
}

child_tracker::generation child_tracker::latest() const {
  return file_ && forks_before_ == forks_begun() ? current_ - 1 : current_;
}

bool child_tracker::may_have_children(generation first, generation last) const {
  const auto oldest = past_.lower_bound(first);
  return last == current_ || (oldest != past_.end() && oldest->first <= last);
}

// If it fails, the current generation goes on.
void child_tracker::begin_generation() {
  auto file = file_descriptor::opened_by(
      [] { return ::memfd_create("cordma-children", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  auto place = mapping::anonymous(page_size());
  if (!place || ::mmap(place->bytes().data(), page_size(), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED, file.get(), 0) == MAP_FAILED) {
    return;
  }
  if (forks_before_ != forks_begun()) past_[current_] = std::move(file_);
  ++current_;
  forks_before_ = forks_begun();
  file_ = std::move(file);
  page_ = std::move(*place);
}

bool child_tracker::forget_empty_generations() {
  return std::erase_if(past_, [](const auto& each) {
           return ::fcntl(each.second.get(), F_ADD_SEALS, F_SEAL_WRITE) == 0;
         }) != 0;
}

}  // namespace cordma::detail
