#include <cordma/coro/connection/checker.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

void checker::report(operation& started, errc kind, const char* why) { started.fail({kind, why}); }

void checker::report_size(operation& started, std::size_t size, std::size_t most) {
  started.fail(
      {errc::message_too_large, text("it has ", size, " bytes, but max_message_size is ", most,
                                     "; raise that in the connection_options of both sides")});
}

void checker::report_region(operation& started, std::size_t size, std::size_t most) {
  started.fail({errc::invalid_argument,
                text("the remote region has ", most, " bytes, but ", size, " are needed")});
}

}  // namespace cordma::detail
