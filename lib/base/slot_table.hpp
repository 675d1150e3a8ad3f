#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace cordma::detail {

// A table whose ids hold a slot and a generation, so that they can pass through the kernel or a
// device, as in a wr_id. A stale id finds nothing, even after its slot has been reused.
template <class T>
class slot_table {
 public:
  using id = std::uint64_t;
  static constexpr unsigned id_bits = 40;  // Users may pack more into the rest of a word.

  static std::uint32_t index_of(id key) { return key & index_mask; }

  // Takes the lowest free slot, so that a past burst leaves no trace in the indexes.
  id insert(T value) {
    if (unused_.empty()) {
      unused_.push_back(static_cast<std::uint32_t>(slots_.size()));
      slots_.push_back({slots_.size(), std::nullopt});
    }
    std::ranges::pop_heap(unused_, std::greater());
    slot& chosen = slots_[unused_.back()];
    unused_.pop_back();
    chosen.value.emplace(std::move(value));
    return chosen.key;
  }

  // The pointer is valid until the next insert.
  T* find(id key) {
    if (index_of(key) >= slots_.size()) return nullptr;
    slot& found = slots_[index_of(key)];
    return found.key == key && found.value ? &*found.value : nullptr;
  }

  T* at_index(std::size_t index) { return index < capacity() ? find(slots_[index].key) : nullptr; }
  id id_at(std::size_t index) const { return slots_[index].key; }
  std::size_t capacity() const { return slots_.size(); }

  void erase(id key) {
    if (find(key) == nullptr) return;
    slot& found = slots_[index_of(key)];
    found.value.reset();
    found.key = (key + index_mask + 1) & ((id{1} << id_bits) - 1);
    unused_.push_back(index_of(key));
    std::ranges::push_heap(unused_, std::greater());
  }

  bool empty() const { return unused_.size() == slots_.size(); }

  // The visitor takes an id and a value, and may erase.
  template <class Visitor>
  void for_each(Visitor visit) {
    for (slot& each : slots_) {
      if (each.value) visit(each.key, *each.value);
    }
  }

 private:
  static constexpr id index_mask = (id{1} << 22) - 1;

  struct slot {
    id key;
    std::optional<T> value;
  };
  std::vector<slot> slots_;
  std::vector<std::uint32_t> unused_;  // a heap
};

}  // namespace cordma::detail
