#include <cordma/coro/context/context_state.hpp>
#include <cordma/coro/libfabric/add_libfabric.hpp>
#include <cordma/lib/transport/ofi/library.hpp>
#include <cordma/lib/transport/ofi/ofi_transport.hpp>

namespace cordma {

result<> add_libfabric(context& owner) {
  return detail::context_access::attempt("add_libfabric", owner, [](detail::context_state& state) {
    return detail::add_libfabric(state);
  });
}

result<> detail::add_libfabric(context_state& owner) {
  if (owner.get_scheduler().is_inherited()) return made_before_fork();
  if (auto loaded = ofi::load_library(); !loaded) return loaded;
  owner.get_scheduler().call([&] {
    owner.add(std::make_unique<ofi::ofi_transport>(owner.descriptors(), owner.known_transports()));
  });
  return {};
}

}  // namespace cordma
