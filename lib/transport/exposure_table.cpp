#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/exposure_table.hpp>

namespace cordma::detail {

// A tag that counts on from a random start keeps a stale or foreign key from working.
result<exposure_table::id> exposure_table::add(slice memory, rights access, bool from_zero) {
  const auto address = from_zero ? 0 : reinterpret_cast<std::uintptr_t>(memory.bytes().data());
  const id added = entries_.insert({memory, access, {address, memory.size(), 0}});
  const std::size_t index = slot_table<entry>::index_of(added);
  if (index >= most_grants) {
    entries_.erase(added);
    return error(errc::resource_limit,
                 text("a connection holds at most ", most_grants, " exposures; revoke some"));
  }
  find(added)->region.key = (next_tag_++ % 0xffff + 1) * most_grants + index;
  return added;
}

std::byte* exposure_table::place_for(one_sided_kind kind, std::uint64_t key, std::uint64_t address,
                                     std::uint64_t length) {
  const entry* target = entries_.at_index(index_of_key(key));
  if (target == nullptr || target->region.key != key || target->revoked ||
      !includes(target->access, rights_for(kind)) ||
      !lies_within(address, length, target->region.address, target->region.length)) {
    return nullptr;
  }
  std::byte* const place = target->memory.bytes().data() + (address - target->region.address);
  return is_atomic(kind) && !is_aligned(place) ? nullptr : place;
}

}  // namespace cordma::detail
