#include "tests/stand_in/shared_queue.hpp"

#include <algorithm>

#include "tests/stand_in/census.hpp"
#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/queue_pair.hpp"
#include "tests/stand_in/script_state.hpp"

namespace stand_in {

int shared_queue::add(const ibv_recv_wr& request) {
  if (request.num_sge != 1 || request.sg_list->length == 0) return EINVAL;
  if (receives_.full()) return ENOMEM;
  receives_.push_back({request.wr_id, *request.sg_list});
  return 0;
}

bool shared_queue::take(receive_request& oldest) {
  if (broken_ || receives_.empty()) {
    awaited_ = true;
    return false;
  }
  oldest.id = receives_.front().first;
  oldest.parts.assign(1, receives_.front().second);
  receives_.pop_front();
  return true;
}

// Another goes first each time, as on a wire, where the senders' retries race.
void shared_queue::wake_senders() {
  if (!std::exchange(awaited_, false)) return;
  std::vector<std::uintptr_t>& all = roll_of(object::queue_pair);
  if (!all.empty()) std::ranges::rotate(all, all.begin() + 1);
  for_each_live<queue_pair>(object::queue_pair, [this](queue_pair& each) {
    if (each.srq == this) each.advance();
  });
}

void shared_queue::break_down() {
  broken_ = true;
  device_of(context).events.push({.element = {.srq = this}, .event_type = IBV_EVENT_SRQ_ERR});
}

int post_shared_receives(ibv_srq* queue, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  device_lock held;
  int number = scripted_failure(held, "ibv_post_srq_recv");
  while (number == 0 && chain != nullptr && (number = shared_queue_of(queue).add(*chain)) == 0) {
    chain = chain->next;
  }
  if (number != 0) *refused = chain;
  shared_queue_of(queue).wake_senders();
  return number;
}

}  // namespace stand_in

using namespace stand_in;

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  device_lock held;
  if (const int number = failure_on(held, "ibv_create_srq", domain->context)) {
    return null_with(number);
  }
  const std::uint32_t most = the_device().offers.max_shared_receives;
  if (most == 0 || wanted->attr.max_sge != 1) return null_with(EOPNOTSUPP);
  if (wanted->attr.max_wr == 0 || wanted->attr.max_wr > most) return null_with(EINVAL);
  ++static_cast<protection_domain*>(domain)->users;
  return enrol(object::shared_receive_queue, new shared_queue(*domain, wanted->attr.max_wr));
}

int ibv_destroy_srq(ibv_srq* native) {
  device_lock held;
  shared_queue* queue = &shared_queue_of(native);
  int number = failure_on(held, "ibv_destroy_srq", queue->context);
  if (queue->users != 0) number = EBUSY;
  if (number == 0) queue->debt.await_settlement(held);
  return destroy_unless(number, queue, [queue] {
    device_of(queue->context).events.withdraw([&](const auto& each) {
      return each.element.srq == queue;
    });
    --static_cast<protection_domain*>(queue->pd)->users;
    strike_off(object::shared_receive_queue, queue);
    delete queue;
  });
}
