#include <algorithm>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail {
namespace {

error libfabric_not_added(std::string_view scheme) {
  return {errc::invalid_argument,
          text(scheme,
               ":// needs a call of cordma::add_libfabric on this context first, "
               "from <cordma/libfabric.hpp>; link @cordma//:libfabric (Bazel), "
               "cordma::libfabric (CMake) or cordma-libfabric (pkg-config)")};
}

}  // namespace

transport_list::transport_list(std::string_view allowed) {
  if (trimmed(allowed).empty()) return;
  for (std::size_t start = 0; start <= allowed.size();) {
    const std::size_t end = std::min(allowed.find(',', start), allowed.size());
    const std::string name = lowered(trimmed(allowed.substr(start, end - start)));
    if (!is_known_scheme(name)) {
      problem_ = {errc::invalid_argument,
                  text("context_options::transports has \"", name,
                       "\"; write some of shm, rdma, tcp and ofi+efa, with commas between them")};
    }
    allowed_.push_back(name);
    start = end + 1;
  }
}

void transport_list::add(std::unique_ptr<transport> added) {
  const auto is_alike = [&](const transport* each) { return each->serves(added->scheme()); };
  if (std::ranges::any_of(all(), is_alike)) return;
  std::vector<transport*>& next = versions_.emplace_back(versions_.back());
  next.insert(next.end() - (next.empty() ? 0 : 1), added.get());
  owned_.push_back(std::move(added));
  current_.store(&next, std::memory_order_release);
}

bool transport_list::allows(std::string_view scheme) const {
  return allowed_.empty() || std::ranges::find(allowed_, scheme) != allowed_.end();
}

result<std::vector<transport*>> transport_list::serving(std::string_view scheme) const {
  if (is_set(problem_)) return problem_;
  std::vector<transport*> found;
  std::string known;
  for (transport* each : all()) {
    if (scheme.empty() ? allows(each->scheme()) : each->serves(scheme)) found.push_back(each);
    known += text(each->scheme(), "://, ");
  }
  if (!found.empty()) return found;
  if (scheme.empty()) return libfabric_not_added(allowed_.front());
  if (scheme.starts_with("ofi+")) return libfabric_not_added(scheme);
  return error(errc::invalid_argument, text("there is no transport for ", scheme, "://; write ",
                                            known, "or plain host:port"));
}

}  // namespace cordma::detail
