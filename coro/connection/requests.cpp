#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/requests.hpp>

namespace cordma::detail {
namespace {

std::shared_ptr<exposure_state> exposure_of(const operation& pending) {
  return std::static_pointer_cast<exposure_state>(pending.plan().extras->keep_alive);
}

}  // namespace

void work_feed::note_refusal(link& target, operation& pending) {
  pending.set_failure(target.take_refusal());
}

bool expose_slice::check(checker is_good) const {
  const rights all = rights::read | rights::write | rights::atomic;
  // The peer can check only its own addresses, which from zero say nothing of ours.
  const bool hides_misalignment =
      options.from_zero && includes(access, rights::atomic) &&
      reinterpret_cast<std::uintptr_t>(memory.bytes().data()) % sizeof(std::uint64_t) != 0;
  return is_good.argument(!hides_misalignment,
                          "for atomics from zero, the slice must start on a multiple of 8 bytes") &&
         is_good.argument(access != rights{} && includes(all, access),
                          "the rights must be one or more of read, write and atomic") &&
         (!includes(access, rights::atomic) || is_good.atomics()) && is_good.memory(memory);
}

// An empty slice gives the peer nothing, so the link need not know of it.
submit_result expose_slice::add(work_feed feed) const {
  if (memory.size() == 0) return submit_result::copied;
  return feed.note(feed.target.expose(memory, access, options, exposure_of(feed.pending)->granted));
}

void expose_slice::complete(operation& done, connection_stats&) const {
  std::shared_ptr<exposure_state> state = exposure_of(done);
  state->memory = slice_access::extent_of(memory);
  if (memory.size() != 0) state_of(done).add_exposure(*state);
  done.succeed(maker::make<exposure>(std::move(state)));
}

}  // namespace cordma::detail
