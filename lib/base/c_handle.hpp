// A unique_ptr for the objects of C libraries, such as ibv_qp.
#pragma once

#include <memory>

namespace cordma::detail {

template <auto Destroy>
struct destroy_with {
  // A failure is ignored: on a removed device every destroy call may fail, and nothing can be done.
  template <class T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

template <class T, auto Destroy>
using c_handle = std::unique_ptr<T, destroy_with<Destroy>>;

}  // namespace cordma::detail
