#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connect/context.hpp>
#include <cordma/coro/connect/listener_state.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma {
namespace {

using namespace detail;
using state_pointer = std::shared_ptr<context_state>;

result<listener> open_listener(const state_pointer& context, std::string_view written,
                               const connection_options& options) {
  auto wanted = settings::from(options);
  if (!wanted) return wanted.error();
  const auto where = parse_address(written);
  if (!where) return where.error();
  const auto candidates = look_up(*where);
  if (!candidates) return candidates.error();
  if (context->get_scheduler().is_inherited()) return made_before_fork();
  auto* const state = new listener_state(context, std::move(*wanted));
  auto made = maker::make<listener>(state->make_handle());
  result<> opened;
  context->get_scheduler().call([&] { opened = state->open(*where, *candidates); });
  if (!opened) return opened.error();
  return made;
}

result<buffer> make_buffer(const context_state& context, pool::piece memory) {
  if (!memory.bytes.empty()) {
    if (auto registered = context.register_memory(*memory.owner_block); !registered) {
      return registered.error();
    }
  }
  return maker::make<buffer>(std::make_shared<extent>(std::move(memory.owner_block), memory.bytes));
}

}  // namespace

context::context(reactor& loop, context_options options)
    : state_(context_state::open(reactor_access::scheduler_of(loop), options.spin)) {}

context::~context() {
  if (state_) state_->get_scheduler().call([this] { state_->close(); });
}

op<connection> context::connect(std::string_view address, connection_options options) {
  return make_connect_op(state_, address, options);
}

result<listener> context::listen(std::string_view address, connection_options options) {
  return context_access::attempt(
      "listen", *this, [&](context_state&) { return open_listener(state_, address, options); });
}

result<buffer> context::allocate(std::size_t size, memory_options options) {
  return context_access::attempt("allocate", *this, [&](context_state& state) -> result<buffer> {
    auto memory = state.memory_pool().allocate(size, options, [&] { return state.device_node(); });
    if (!memory) return memory.error();
    return make_buffer(state, std::move(*memory));
  });
}

result<buffer> context::register_memory(std::span<std::byte> memory) {
  return context_access::attempt("register_memory", *this, [&](context_state& state) {
    return make_buffer(state, {std::make_shared<block>(memory), memory});
  });
}

}  // namespace cordma
