// How a verbs_link uses its iwarp_session.
#include <utility>

#include <cordma/lib/transport/verbs/verbs_link.hpp>

namespace cordma::detail {

result<> verbs_link::open_iwarp_session() {
  auto status = iwarp_status::make(*adapter_);
  if (!status) return status.error();
  const iwarp_session::hooks link_hooks{callback::to<&verbs_link::post>(this),
                                        callback::to<&verbs_link::on_iwarp_silence>(this)};
  iwarp_ = std::make_unique<iwarp_session>(std::move(*status), owner_.timers(),
                                           traits_.max_transfer, link_hooks);
  return {};
}

result<> verbs_link::begin_iwarp_session(const std::optional<iwarp_hello>& peer) {
  const auto read_depth = static_cast<std::uint32_t>(traits_.info.read_depth);
  if (peer && read_depth == 0) {
    return error(errc::protocol_error, "the peer sent an iWARP hello, but allows no reads");
  }
  const auto max_gather = static_cast<std::uint32_t>(traits_.info.max_gather);
  iwarp_->begin(
      {slot_id_, queue_pair_.send_depth(), max_gather, queue_pair_.max_inline(), read_depth},
      *adapter_, peer, traits_.is_initiator);
  return {};
}

// The peer may use a receive as soon as it is counted, so it is posted first.
void verbs_link::post_on_iwarp(ibv_recv_wr* receives) {
  std::uint32_t count = 0;
  for (const ibv_recv_wr* each = receives; each != nullptr; each = each->next) {
    count += receives_->is_extra(*each) ? 0 : 1;
  }
  post_chain("ibv_post_recv", receives);
  iwarp_->add_receives(count);
  const result<ibv_send_wr*> chain = iwarp_->take_chain(sends_->take_chain());
  chain ? post_chain("ibv_post_send", *chain) : on_failure(chain.error());
}

void verbs_link::on_iwarp_completion(const ibv_wc& entry) {
  const auto finished = iwarp_->on_completion(entry);
  if (entry.status == IBV_WC_LOC_QP_OP_ERR) return on_iwarp_fault();
  if (!finished) return on_failed_entry(entry, finished.error());
  if (*finished) (void)sends_->on_completion({.wr_id = **finished});
}

// The device reports a fault of no particular kind, as it does when TCP is reset.
void verbs_link::on_iwarp_fault() {
  if (!established_) return on_flush(explain_hang_up(true));
  if (is_set(fault_) && !fault_is_a_flush_) return;
  on_failure(explain_hang_up(true));
  fault_is_a_flush_ = true;
}

error verbs_link::explain_hang_up(bool device_saw_a_fault) const {
  return iwarp_->explain_hang_up(receives_ && receives_->is_used_up(), device_saw_a_fault);
}

// On iWARP, halting the queue pair first would reset TCP, and drop what that has not delivered.
bool verbs_link::take_leave() {
  if (!iwarp_ || is_set(fault_)) return true;
  return iwarp_->take_leave() && !id_.disconnect();
}

}  // namespace cordma::detail
