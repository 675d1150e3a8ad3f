#include <cstdlib>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/failure.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {

error failed(std::string_view call, ssize_t code, const provider_status* status) {
  const int number = static_cast<int>(std::abs(code));
  std::string detail =
      text(call, ": ", library().strerror(number), " (libfabric code ", number, ")");
  if (status != nullptr) {
    // The text for 0 is "Success", which only means that it gave no cause.
    detail +=
        text("; the provider says ", status->code == 0 ? "no more" : text("\"", status->text, "\""),
             " (its code ", status->code, ")");
  }
  switch (number) {
    case FI_ECANCELED:  // How a provider flushes what was posted, once the connection is gone.
    case FI_ECONNRESET:
    case FI_ECONNABORTED:
    case FI_ENOTCONN:
    case FI_ESHUTDOWN:
    case EPIPE:
      return {errc::closed, text("the peer closed the connection, or its process ended; ", detail)};
    case FI_ETRUNC:
    case FI_ENOPROTOOPT:
      return {errc::protocol_error, detail};
    case FI_ENODATA:
      return {errc::unreachable, detail};
    default:
      return call == "fi_mr_reg" ? with_pinning_advice(std::move(detail), number)
                                 : with_advice(std::move(detail), number);
  }
}

}  // namespace cordma::detail::ofi
