#pragma once

#include <boost/intrusive/set.hpp>

#include <functional>

#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

// Something that must end before a buffer's memory may go. It leaves its index when destroyed.
class buffer_use : public boost::intrusive::set_base_hook<
                       boost::intrusive::link_mode<boost::intrusive::auto_unlink>>,
                   immovable {
 public:
  virtual void release(const extent& memory) = 0;

 protected:
  ~buffer_use() = default;

 private:
  friend class buffer_index;
  const extent* memory_ = nullptr;
};

// The uses of buffers in one context, by buffer. Used on the strand.
class buffer_index : immovable {
 public:
  void add(buffer_use& use, const extent* memory) {
    use.memory_ = memory;
    uses_.insert(use);
  }

  // Ends each use of that memory, including those that ending one adds.
  void release(const extent& memory) {
    for (auto found = uses_.find(&memory); found != uses_.end(); found = uses_.find(&memory)) {
      buffer_use& use = *found;
      use.unlink();
      use.release(memory);
    }
  }

 private:
  struct memory_of {
    using type = const extent*;
    const type& operator()(const buffer_use& use) const { return use.memory_; }
  };

  boost::intrusive::multiset<buffer_use, boost::intrusive::key_of_value<memory_of>,
                             boost::intrusive::constant_time_size<false>>
      uses_;
};

}  // namespace cordma::detail
