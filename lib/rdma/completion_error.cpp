#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/completion_error.hpp>

namespace cordma::detail {
namespace {

std::pair<errc, const char*> diagnose(ibv_wc_status status, std::string_view request) {
  constexpr std::pair too_large{
      errc::message_too_large,
      "; the message is probably larger than the receiver's max_message_size or slice"};
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return {errc::peer_lost, "; check the link and the peer's host"};
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return {errc::peer_lost, "; the peer had no receive posted, and limits retries"};
    case IBV_WC_REM_ACCESS_ERR:
      return {errc::access_denied,
              "; the key, bounds or rights are wrong, or the exposure was revoked"};
    case IBV_WC_LOC_ACCESS_ERR:
      return {errc::access_denied, "; the peer reached for memory that is not exposed to it"};
    case IBV_WC_LOC_LEN_ERR:
      return too_large;
    // Soft-RoCE reports a receive that is too small with the first two, hardware with the third.
    case IBV_WC_LOC_QP_OP_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
      if (request == "send" || request == "receive") return too_large;
      if (status == IBV_WC_REM_INV_REQ_ERR) {
        return {errc::access_denied, "; the peer does not allow this kind of access"};
      }
      return {errc::device_error, ""};
    case IBV_WC_WR_FLUSH_ERR:
      return {errc::device_error,
              "; the queue pair failed, as it does when the peer makes a forbidden access, "
              "or on Soft-RoCE when our interface is down or has lost its address"};
    default:
      return {errc::device_error, ""};
  }
}

}  // namespace

error from_completion(const ibv_wc& entry, std::string_view request) {
  const auto [kind, advice] = diagnose(entry.status, request);
  return {kind,
          text("a ", request, " ended with \"", ::ibv_wc_status_str(entry.status), "\" (status ",
               static_cast<int>(entry.status), ", vendor code ", entry.vendor_err, ")", advice)};
}

}  // namespace cordma::detail
