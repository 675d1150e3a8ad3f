#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connect/context.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma {
namespace {

using namespace detail;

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
