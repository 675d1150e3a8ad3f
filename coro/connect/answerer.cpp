#include <cordma/coro/connect/answerer.hpp>
#include <cordma/coro/connect/connection_maker.hpp>

namespace cordma::detail {
namespace {

class answerer final : public connection_maker {
 public:
  answerer(std::shared_ptr<context_state> context, result<settings> wanted,
           std::unique_ptr<incoming> client)
      : connection_maker(std::move(context), std::move(wanted)), client_(std::move(client)) {}

  void start(operation& started) {
    if (!begin(started)) return;
    if (!client_) return finish(error(errc::invalid_argument, "the request was answered already"));
    shake_hands(context_->accept(std::move(client_), *wanted_));
  }

 private:
  void on_failed_handshake(const error& cause) override { finish(cause); }
  void let_go() override { client_.reset(); }

  std::unique_ptr<incoming> client_;
};

constexpr operation_kind accepting{.name = "accept",
                                   .start = start_on<answerer, &answerer::start>,
                                   .cancel = connection_maker::cancel<answerer>,
                                   .changes_thread = true};

}  // namespace

op<connection> answer(std::shared_ptr<context_state> context, std::unique_ptr<incoming> client,
                      result<settings> wanted) {
  return connection_maker::op_for(
      accepting,
      std::make_shared<answerer>(std::move(context), std::move(wanted), std::move(client)));
}

}  // namespace cordma::detail
