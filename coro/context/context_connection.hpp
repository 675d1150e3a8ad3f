#pragma once

#include <cordma/lib/base/list.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

struct has_news;
struct needs_flush;

// A connection, as its context sees it.
class context_connection : public list_hook<context_connection>,
                           public list_hook<has_news>,
                           public list_hook<needs_flush> {
 public:
  virtual void on_ready() = 0;
  virtual void flush() = 0;
  virtual void close_in_background() = 0;
  virtual void release_memory(const extent& memory) = 0;

  bool is_due_to_flush() const { return due_to_flush_; }

 protected:
  ~context_connection() = default;

 private:
  friend class context_state;
  bool due_to_flush_ = false;  // quicker to ask than the hook
};

}  // namespace cordma::detail
