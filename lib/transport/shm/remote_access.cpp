#include <algorithm>
#include <cassert>
#include <cstring>

#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exposure_table.hpp>
#include <cordma/lib/transport/shm/remote_access.hpp>
#include <cordma/lib/transport/shm/revocable_write.hpp>

namespace cordma::detail::shm {
namespace {

bool allows(const word& granted, one_sided_kind kind) {
  return includes(static_cast<rights>(granted.load(relaxed) & 7), rights_for(kind));
}

}  // namespace

result<bool> remote_access::start(const access& wanted) {
  assert(!is_busy());
  if (wanted.length() == 0) return true;  // As on verbs, it needs no key.
  if (index_of_key(wanted.key) < peer_.grants.size()) {
    auto done = try_directly(wanted, peer_.grants[index_of_key(wanted.key)]);
    if (!done || *done) return done;
  }
  pending_ = wanted;
  ask();
  return false;
}

// grant_table::revoke has the owner's half of how an access and a revocation meet. The owner may
// reuse the entry and the memory at any time, so what was read counts only if the key outlasts it.
result<bool> remote_access::try_directly(const access& wanted, const grant_entry& entry) {
  const auto without_key = [&]() -> result<bool> {
    if (wanted.key != 0 && entry.key == (wanted.key | grant_entry::detached)) return true;
    return forbidden_access();
  };
  if (wanted.key == 0 || entry.key != wanted.key) return without_key();
  result<bool> done = use_entry(wanted, entry);
  const bool is_read = wanted.kind == one_sided_kind::read;
  if (done && *done && !is_read) return done;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (entry.key.load(relaxed) == wanted.key) return done;
  if (is_read) std::ranges::fill(wanted.local, std::byte{0});
  return without_key();
}

result<bool> remote_access::use_entry(const access& wanted, const grant_entry& entry) {
  const std::uint64_t start = entry.address.load(relaxed);
  if (!allows(entry.rights, wanted.kind) ||
      !lies_within(wanted.address, wanted.length(), start, entry.length.load(relaxed))) {
    return forbidden_access();
  }
  if (!allows(entry.direct_rights, wanted.kind)) return false;
  const std::uint64_t block_offset = entry.block_offset.load(relaxed);
  if (block_offset != grant_entry::not_in_arena &&
      (wanted.kind == one_sided_kind::read || has_revocable_writes())) {
    const auto block = buffers_->block_at(block_offset, entry.block_size.load(relaxed));
    if (!block) return block.error();
    if (!block->empty()) {
      const std::uint64_t offset = entry.offset_in_block.load(relaxed) + (wanted.address - start);
      if (!lies_within(offset, wanted.length(), 0, block->size()) ||
          (is_atomic(wanted.kind) && !is_aligned(block->data() + offset))) {
        return error(errc::protocol_error, "the peer's exposure does not fit its own memory");
      }
      return use_mapping(wanted, entry, block->data() + offset);
    }
  }
  if (is_atomic(wanted.kind)) return false;
  return use_kernel(wanted, entry, entry.virtual_address.load(relaxed) + (wanted.address - start));
}

bool remote_access::use_mapping(const access& wanted, const grant_entry& entry, std::byte* place) {
  if (wanted.kind == one_sided_kind::read)
    return copy_bytes({place, wanted.local.size()}, wanted.local.data()), true;
  bool done = false;
  peer_.key_in_use = wanted.key;
  if (wanted.kind == one_sided_kind::write) {
    done = write_while_granted(entry.key, wanted.key, wanted.local, place);
  } else if (const auto old_value = update_while_granted(entry.key, wanted.key, wanted.kind, place,
                                                         wanted.operand, wanted.desired)) {
    *wanted.old_value = *old_value;
    done = true;
  }
  peer_.key_in_use.store(0, std::memory_order_release);
  return done;
}

result<bool> remote_access::use_kernel(const access& wanted, const grant_entry& entry,
                                       std::uint64_t address) {
  auto outcome = peer_process::outcome::unavailable;
  if (wanted.kind == one_sided_kind::read) {
    outcome = process_.read(wanted.local, address);
  } else {
    peer_.kernel_write.address.store(address, relaxed);
    peer_.kernel_write.length.store(wanted.local.size(), relaxed);
    peer_.key_in_use = wanted.key;
    if (entry.key == wanted.key) outcome = process_.write(wanted.local, peer_.kernel_write);
    peer_.key_in_use.store(0, std::memory_order_release);
  }
  // Memory that was recalled meanwhile may well be gone.
  if (outcome == peer_process::outcome::bad_address && allows(entry.direct_rights, wanted.kind)) {
    return error(errc::access_denied,
                 "the exposed memory, or this side's, is unmapped or protected");
  }
  return outcome == peer_process::outcome::done;
}

void remote_access::ask() {
  one_sided_request& request = peer_.request;
  const std::size_t length = std::min(pending_->length(), request.data.size());
  if (pending_->kind == one_sided_kind::write) {
    std::memcpy(request.data.data(), pending_->local.data(), length);
  }
  request.kind.store(static_cast<std::uint64_t>(pending_->kind), relaxed);
  request.key.store(pending_->key, relaxed);
  request.address.store(pending_->address, relaxed);
  request.length.store(length, relaxed);
  request.operand.store(pending_->operand, relaxed);
  request.desired.store(pending_->desired, relaxed);
  request.asked.store(++requests_asked_, std::memory_order_release);
}

result<bool> remote_access::advance() {
  const one_sided_request& request = peer_.request;
  const std::uint64_t answered = request.answered.load(std::memory_order_acquire);
  if (answered == requests_asked_ - 1) return false;
  if (answered != requests_asked_) {
    return error(errc::protocol_error, "the peer answered what it was not asked");
  }
  const std::size_t length = std::min(pending_->local.size(), request.data.size());
  if (is_atomic(pending_->kind)) {
    *pending_->old_value = request.old_value.load(relaxed);
  } else if (pending_->kind == one_sided_kind::read) {
    std::memcpy(pending_->local.data(), request.data.data(), length);
  }
  pending_->local = pending_->local.subspan(length);
  pending_->address += length;
  if (pending_->local.empty()) {
    pending_.reset();
  } else {
    ask();
  }
  return true;
}

}  // namespace cordma::detail::shm
