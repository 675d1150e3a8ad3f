#pragma once

#include <cordma/coro/core/news_taker.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

// A protocol that has taken a connection over, as that connection sees it. Used on the strand.
// Its news is that something may have arrived, finished, found room or ended; on that, too, it may
// drop the connection.
class rider : public news_taker, pinned {
 public:
  // The context is closing. It may drop the connection.
  virtual void close_in_background() = 0;
  // It must be done with that memory on return.
  virtual void let_go_of(const extent&) {}

 protected:
  ~rider() = default;
};

}  // namespace cordma::detail
