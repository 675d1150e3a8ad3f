#include <cordma/coro/context/buffer.hpp>
#include <cordma/coro/context/context_registry.hpp>
#include <cordma/coro/context/context_state.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>

namespace cordma {
namespace {

using namespace detail;

// Keeps allocated memory alive until one context has let go of it.
struct recall {
  void run() {
    context->let_go_of(*memory);
    delete this;
  }

  std::shared_ptr<context_state> context;
  std::shared_ptr<extent> memory;
  job errand{callback::to<&recall::run>(this)};
};

}  // namespace

buffer::~buffer() {
  if (!extent_) return;
  if (extent_->home->is_inherited()) keep_for_ever(extent_);  // Its registrations are the parent's.
  for (const auto& context : possible_users_of(*extent_)) {
    if (extent_->home->is_borrowed() || context->home().is_current()) {
      context->home().call([&] { context->let_go_of(*extent_); });
    } else {
      context->home().dispatch((new recall{context, extent_})->errand);
    }
  }
}

}  // namespace cordma
