// mesh::open, and its awaitable twin.
#include <memory>
#include <utility>

#include <cordma/coro/mesh/mesh.hpp>
#include <cordma/coro/mesh/mesh_state.hpp>
#include <cordma/lib/base/maker.hpp>
#include <cordma/lib/channel/hello.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma {
namespace detail {
namespace {

result<> check_options(const mesh_options& options) {
  if (options.max_connections == 0) {
    return error(errc::invalid_argument, "max_connections must be at least 1");
  }
  const connection_options& given = options.connection;
  const auto terms =
      channel_terms::of(given.recv_depth, given.max_message_size, options.channel.max_message_size);
  if (!terms) return terms.error();
  return {};
}

result<mesh> make_mesh(std::shared_ptr<context_state> context, result<listener> listening,
                       const mesh_options& options) {
  if (!listening) return listening.error();
  const std::size_t hello_size = mesh_hello::header_size + listening->address().size();
  if (hello_size > options.connection.max_message_size) {
    return error(errc::invalid_argument,
                 text("this address needs a connection.max_message_size of at least ", hello_size));
  }
  auto* const state = new mesh_state(std::move(context), std::move(*listening), options);
  // Not a `call`, which would run other threads' jobs in the middle of an operation's start.
  if (state->get_scheduler().is_current()) {
    state->begin();
  } else {
    state->get_scheduler().call([&] { state->begin(); });
  }
  return maker::make<mesh>(state->make_handle());
}

// The state of an async_open. Once it has finished it holds nothing that belongs to the strand, so
// any thread may destroy it.
class mesh_opener : immovable {
 public:
  mesh_opener(context& owner, std::string_view listen_address, const mesh_options& options)
      : target{context_access::state_of(owner) ? &context_access::state_of(owner)->get_scheduler()
                                               : nullptr,
               this},
        context_(context_access::state_of(owner)),
        terms_({}, options),
        listen_(owner.async_listen(listen_address, mesh_terms::patient(options.connection))) {}

  void start(operation& started) {
    pending_ = &started;
    if (const auto fit = check_options(terms_.options); !fit) return started.fail(fit.error());
    listening_.start(std::move(listen_));
    if (listening_.is_done()) on_listener();
  }

  void cancel() {
    (void)listening_.finish();
    pending_->fail(pending_->stop_reason());
  }

  const op_target target;

 private:
  void on_listener() {
    result<listener> listening = listening_.finish();
    // The context may have closed between the listen and this turn.
    if (listening && is_set(context_->refusal())) listening = context_->refusal();
    auto made = make_mesh(context_, std::move(listening), terms_.options);
    made ? pending_->succeed(std::move(*made)) : pending_->fail(made.error());
  }

  std::shared_ptr<context_state> context_;
  mesh_terms terms_;  // for its copy of the options
  op<listener> listen_;
  operation* pending_ = nullptr;
  inner_operation<listener> listening_{callback::to<&mesh_opener::on_listener>(this)};
};

constexpr op_type mesh_open_type{
    .name = "mesh::open",
    .start = on_target<&mesh_opener::start>,
    .cancel = [](operation& pending, urgency) { pending.target<mesh_opener>().cancel(); }};

}  // namespace
}  // namespace detail

using namespace detail;

result<mesh> mesh::open(context& owner, std::string_view listen_address, mesh_options options) {
  const result<> fit = check_options(options);
  auto made = fit ? make_mesh(context_access::state_of(owner),
                              owner.listen(listen_address, mesh_terms::patient(options.connection)),
                              options)
                  : fit.error();
  if (!made) return error_access::during("mesh::open", made.error());
  return made;
}

op<mesh> mesh::async_open(context& owner, std::string_view listen_address, mesh_options options) {
  return op_holding<mesh>(mesh_open_type,
                          std::make_shared<mesh_opener>(owner, listen_address, options));
}

}  // namespace cordma
