#include <cordma/coro/connect/accept_op.hpp>
#include <cordma/coro/connect/connection_maker.hpp>

namespace cordma::detail {
namespace {

class accept_op final : public connection_maker {
 public:
  accept_op(std::shared_ptr<context_state> context, result<settings> wanted,
            std::unique_ptr<incoming> client)
      : connection_maker(std::move(context), std::move(wanted)), client_(std::move(client)) {}

  void start(operation& started) {
    if (!begin(started)) return;
    if (!client_) return finish(error(errc::invalid_argument, "the request was answered already"));
    shake_hands(context_->accept(std::move(client_), *wanted_));
  }

 private:
  void on_failed_handshake(const error& cause) override { finish(cause); }
  void release_resources() override { client_.reset(); }

  std::unique_ptr<incoming> client_;
};

constexpr operation_kind accepting{.name = "accept",
                                   .start = start_on<accept_op, &accept_op::start>,
                                   .cancel = connection_maker::cancel<accept_op>,
                                   .changes_thread = true};

}  // namespace

op<connection> answer(std::shared_ptr<context_state> context, std::unique_ptr<incoming> client,
                      result<settings> wanted) {
  return connection_maker::op_for(
      accepting,
      std::make_shared<accept_op>(std::move(context), std::move(wanted), std::move(client)));
}

}  // namespace cordma::detail
