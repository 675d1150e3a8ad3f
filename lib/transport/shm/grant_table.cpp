#include <cstring>

#include <cordma/lib/base/keep_for_ever.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/shm/grant_table.hpp>

namespace cordma::detail::shm {
namespace {

std::uint64_t address_of(const slice& memory) {
  return reinterpret_cast<std::uintptr_t>(memory.bytes().data());
}

// A stuck peer may yet finish its copy, so the pool must never hand this memory out again.
void quarantine(const slice& memory) {
  const std::shared_ptr<block>& owner = slice_access::extent_of(memory)->owner_block;
  if (!owner->is_borrowed()) keep_for_ever(owner);
}

}  // namespace

result<grant> grant_table::add(slice memory, rights access, exposure_options options) {
  const auto id = exposed_.add(memory, access, options.from_zero);
  if (!id) return id.error();
  const exposed& added = *exposed_.find(*id);
  if (index_of_key(added.region.key) < own_.grants.size()) publish(added);
  return grant{added.region, *id};
}

void grant_table::publish(const exposed& added) {
  grant_entry& entry = own_.grants[index_of_key(added.region.key)];
  const block& owner = slice_access::block_of(added.memory);
  const bool mappable =
      owner.shared_part() != nullptr && owner.shared_part()->owner_arena.get() == &buffers_;
  entry.rights.store(static_cast<std::uint64_t>(added.access), relaxed);
  entry.address.store(added.region.address, relaxed);
  entry.length.store(added.memory.size(), relaxed);
  entry.block_offset.store(mappable ? owner.shared_part()->offset : grant_entry::not_in_arena,
                           relaxed);
  entry.block_size.store(owner.bytes().size(), relaxed);
  entry.offset_in_block.store(
      mappable ? added.memory.bytes().data() - owner.bytes().data() : address_of(added.memory),
      relaxed);
  entry.key.store(added.region.key, std::memory_order_release);
}

void grant_table::withdraw(exposed& target) {
  target.revoked = true;
  const std::size_t index = index_of_key(target.region.key);
  if (index < own_.grants.size()) own_.grants[index].key = 0;
}

// We clear the grant's key and then load `key_in_use`. The peer stores `key_in_use` and then loads
// the grant's key. All four accesses are seq_cst, so either we see that its copy is under way, or
// it sees that the key is gone.
result<bool> grant_table::try_revoke(const grant& granted) {
  if (exposed* target = exposed_.find(granted.id)) {
    withdraw(*target);
    if (own_.key_in_use == target->region.key && !socket_.has_hung_up()) {
      if (std::exchange(awaited_key_, target->region.key) != target->region.key && !stuck_grant_) {
        deadline_ = after(clock::now(), timeout_);
      }
      if (clock::now() < deadline_) return false;
      quarantine(target->memory);
      stuck_grant_ = granted.id;
    }
    exposed_.erase(granted.id);
  }
  if (stuck_grant_ != granted.id) return true;
  return error(errc::timed_out,
               text("the peer has been in one copy for over close_timeout (", timeout_.count(),
                    " ms), and may still touch the memory; it is probably stopped"));
}

void grant_table::revoke_all() {
  exposed_.for_each([this](std::uint64_t, exposed& each) { withdraw(each); });
  exposed_.for_each([this](std::uint64_t id, exposed&) {
    block_until([&] {
      const result<bool> done = try_revoke({.id = id});
      return !done || *done;
    });
  });
}

result<> grant_table::serve_request() {
  one_sided_request& request = own_.request;
  const std::uint64_t asked = request.asked.load(std::memory_order_acquire);
  const auto kind = static_cast<one_sided_kind>(request.kind.load(relaxed));
  const std::uint64_t length = is_atomic(kind) ? sizeof(word) : request.length.load(relaxed);
  if (asked != ++requests_served_ || kind > one_sided_kind::compare_swap ||
      length > request.data.size()) {
    return error(errc::protocol_error, "the peer asked for a malformed one-sided operation");
  }
  std::byte* place =
      exposed_.place_for(kind, request.key.load(relaxed), request.address.load(relaxed), length);
  if (place == nullptr) return forbidden_access();

  if (kind == one_sided_kind::write) {
    std::memcpy(place, request.data.data(), length);
  } else if (kind == one_sided_kind::read) {
    std::memcpy(request.data.data(), place, length);
  } else {
    request.old_value.store(
        apply_atomic(kind, place, request.operand.load(relaxed), request.desired.load(relaxed)),
        relaxed);
  }
  request.answered.store(asked, std::memory_order_release);
  return {};
}

}  // namespace cordma::detail::shm
