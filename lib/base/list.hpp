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
