#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/requests.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

std::shared_ptr<exposure_state> exposure_of(const operation& pending) {
  return std::static_pointer_cast<exposure_state>(pending.plan().keep_alive);
}

}  // namespace

error check_slice(const slice& memory) {
  if (slice_access::extent_of(memory) != nullptr) return {};
  return {errc::invalid_argument, "the slice is out of its buffer's range, or has no buffer"};
}

error check_region(std::size_t size, const remote_region& remote) {
  if (size <= remote.length) return {};
  return {errc::invalid_argument,
          text("the remote region has ", remote.length, " bytes, but ", size, " are needed")};
}

error check_reads(const limits& allowed) {
  if (allowed.link.info.read_depth != 0) return {};
  return {errc::unsupported, "the peer agreed to no reads or atomics on this connection"};
}

error too_large_to_send(std::size_t size, const limits& allowed) {
  return {errc::message_too_large,
          text("it has ", size, " bytes, but max_message_size is ", allowed.max_message_size,
               "; raise that in the connection_options of both sides")};
}

error check_atomic(const remote_region& target, const limits& allowed) {
  if (!allowed.link.info.has_atomics) return {errc::unsupported, "this device has no atomics"};
  if (target.address % sizeof(std::uint64_t) != 0) {
    return {errc::invalid_argument, "the remote address must be a multiple of 8"};
  }
  error problem = check_region(sizeof(std::uint64_t), target);
  return is_set(problem) ? problem : check_reads(allowed);
}

error expose_slice::check(const limits& allowed) const {
  if (access == rights{} || !includes(rights::read | rights::write | rights::atomic, access)) {
    return {errc::invalid_argument, "the rights must be one or more of read, write and atomic"};
  }
  if (includes(access, rights::atomic) && !allowed.link.info.has_atomics) {
    return {errc::unsupported, "this device has no atomics"};
  }
  return check_slice(memory);
}

// An empty slice gives the peer nothing, so the link need not know of it.
admission expose_slice::add(work_feed feed) const {
  if (memory.size() == 0) return admission::copied;
  return feed.add({.kind = work_kind::expose,
                   .slices = as_span(memory),
                   .access = access,
                   .granted = &exposure_of(feed.pending)->granted});
}

void expose_slice::complete(operation& done, connection_stats&) const {
  std::shared_ptr<exposure_state> state = exposure_of(done);
  state->memory = slice_access::extent_of(memory);
  if (memory.size() != 0) done.target<connection_state>().add_exposure(*state);
  done.succeed(exposure(std::move(state)));
}

}  // namespace cordma::detail
