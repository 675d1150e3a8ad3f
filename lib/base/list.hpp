#pragma once

#include <boost/intrusive/list.hpp>

namespace cordma::detail {

// Lets an object stand in one list per tag without allocating. It leaves the list when destroyed.
template <class Tag = void>
using list_hook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, class Tag = void>
using list = boost::intrusive::list<T, boost::intrusive::base_hook<list_hook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

// A hook that costs nothing to make or destroy. Its owner must know whether it is in a list.
template <class Tag>
using bare_hook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::normal_link>>;
template <class Tag>
struct unmanaged_hook : bare_hook<Tag> {
  void unlink() {
    using traits = boost::intrusive::list_node_traits<void*>;
    boost::intrusive::circular_list_algorithms<traits>::unlink(this->this_ptr());
  }
};

template <class T, class Tag>
using unmanaged_list = boost::intrusive::list<T, boost::intrusive::base_hook<bare_hook<Tag>>,
                                              boost::intrusive::constant_time_size<false>>;

// For the data path: `empty()` takes twice the instructions.
template <class List>
bool is_empty(const List& items) {
  return items.begin() == items.end();
}

template <class List>
typename List::reference take_front(List& items) {
  auto& first = items.front();
  items.pop_front();
  return first;
}

// Visits each item; the visitor may take the item that it was given out of the list.
template <class List, class Visitor>
void for_each_removable(List& items, Visitor visit) {
  for (auto next = items.begin(); next != items.end();) visit(*next++);
}

}  // namespace cordma::detail
