#include <cordma/coro/connect/connection_maker.hpp>

namespace cordma::detail {
namespace {

// Accepts one client that waits.
class accept_op final : public connection_maker {
 public:
  accept_op(std::shared_ptr<context_state> context, result<settings> wanted,
            std::unique_ptr<incoming> client)
      : connection_maker(std::move(context), std::move(wanted)), client_(std::move(client)) {}

  void begin(operation&) override {
    if (!client_) return finish(error(errc::invalid_argument, "the request was answered already"));
    begin_handshake(context_->accept(std::move(client_), *wanted_));
  }

 private:
  void on_failed_handshake(const error& cause) override { finish(cause); }
  void release_resources() override { client_.reset(); }

  std::unique_ptr<incoming> client_;
};

constexpr op_type accepting{.name = "accept",
                            .start = connection_maker::start,
                            .cancel = connection_maker::cancel,
                            .changes_thread = true};

}  // namespace

op<connection> make_accept_op(std::shared_ptr<context_state> context,
                              std::unique_ptr<incoming> client, result<settings> wanted) {
  return op_holding<connection>(
      accepting,
      std::make_shared<accept_op>(std::move(context), std::move(wanted), std::move(client)));
}

}  // namespace cordma::detail
