// The reactor's read_at, write_at and sync.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include <cordma/coro/reactor/blocking_call.hpp>
#include <cordma/coro/reactor/file_ring.hpp>
#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/lib/base/recycler.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma {
namespace {

using namespace detail;

enum class file_verb { read, write, sync };

struct file_arguments {
  file_verb verb;
  int fd;
  std::span<std::byte> bytes;
  std::uint64_t offset;
};

// Takes an operation through its pieces, and destroys itself with the last.
class file_operation final : file_ring::request, public recycled, immovable {
 public:
  static void start(operation& started) {
    const file_arguments& given = started.request<file_arguments>();
    // To io_uring, the offset -1 would mean the file's own position.
    if (given.offset > std::numeric_limits<off_t>::max() - given.bytes.size()) {
      return started.fail({errc::invalid_argument, "the offset is beyond what a file can have"});
    }
    (started.make_progress<file_operation*>() = new file_operation(started))->begin_piece();
  }

  static void cancel(operation& pending, urgency how) {
    if (how != urgency::if_harmless) pending.progress<file_operation*>()->stop(how);
  }

 private:
  // It bounds how long a turn, or a cancellation, waits for the kernel.
  static constexpr std::size_t longest_piece = std::size_t{1} << 20;

  explicit file_operation(operation& started)
      : pending_(started),
        given_(started.request<file_arguments>()),
        ring_(file_ring::of(started.get_scheduler())) {}

  std::span<std::byte> piece() const {
    return given_.bytes.subspan(moved_, std::min(given_.bytes.size() - moved_, longest_piece));
  }
  off_t position() const { return static_cast<off_t>(given_.offset + moved_); }

  void begin_piece() {
    if (ring_ != nullptr) return ring_->add(*this);
    const auto call = blocking_call::start(pending_.get_scheduler(), pool_purpose::files,
                                           callback::to<&file_operation::call_and_block>(this),
                                           callback::to<&file_operation::on_call_end>(this));
    call ? void(call_ = *call) : finish(call.error());
  }

  void prepare(io_uring_sqe& entry) override {
    if (given_.verb == file_verb::sync) return ::io_uring_prep_fsync(&entry, given_.fd, 0);
    ::io_uring_prep_rw(given_.verb == file_verb::read ? IORING_OP_READ : IORING_OP_WRITE, &entry,
                       given_.fd, piece().data(), piece().size(), position());
  }

  void call_and_block() {
    const auto bytes = piece();
    const ssize_t outcome = given_.verb == file_verb::sync ? ::fsync(given_.fd)
                            : given_.verb == file_verb::read
                                ? ::pread(given_.fd, bytes.data(), bytes.size(), position())
                                : ::pwrite(given_.fd, bytes.data(), bytes.size(), position());
    call_outcome_ = outcome < 0 ? -errno : static_cast<int>(outcome);
  }
  void on_call_end() { on_result(call_outcome_); }

  void on_result(int outcome) override {
    if (std::exchange(is_awaited_in_place_, false)) return;
    // The kernel also cancels the requests of a thread that exits.
    const bool is_interrupted = outcome == -EINTR || outcome == -ECANCELED;
    // With O_DIRECT, some file systems refuse a read at an unaligned end in place of giving 0.
    const bool is_at_end = outcome == 0 || (outcome == -EINVAL && was_read_short_);
    if (is_at_end) return finish({});
    if (outcome < 0 && !is_interrupted) return finish(failure_for(-outcome));
    if (outcome > 0) {
      was_read_short_ = given_.verb == file_verb::read && std::cmp_less(outcome, piece().size());
      moved_ += outcome;
      if (moved_ == given_.bytes.size()) return finish({});
    }
    is_stopping_ ? finish(pending_.stop_reason()) : begin_piece();
  }

  error failure_for(int number) const {
    const char* const advice =
        number == EINVAL && given_.verb != file_verb::sync
            ? "; O_DIRECT needs an aligned offset, size and address (see memory_options)"
            : "";
    return with_advice(describe_errno(text("descriptor ", given_.fd), number) + advice, number);
  }

  void stop(urgency how) {
    const bool is_withdrawn = ring_ != nullptr ? is_linked() : call_->try_to_give_up();
    if (!is_withdrawn) {
      if (ring_ != nullptr && !is_stopping_) ring_->interrupt(*this);
      is_stopping_ = true;
      if (how != urgency::at_once) return;
      if (ring_ == nullptr) call_->give_up();
      for (is_awaited_in_place_ = ring_ != nullptr; is_awaited_in_place_;) ring_->wait();
    }
    finish(pending_.stop_reason());
  }

  void finish(const error& cause) {
    if (!is_set(cause) && given_.verb != file_verb::sync) pending_.set_value(moved_);
    pending_.finish(cause);
    delete this;
  }

  operation& pending_;
  const file_arguments given_;
  file_ring* const ring_;
  blocking_call* call_ = nullptr;
  int call_outcome_ = 0;
  std::size_t moved_ = 0;
  bool was_read_short_ = false;
  bool is_stopping_ = false;
  bool is_awaited_in_place_ = false;
};

constexpr op_type read_at_type{"read_at", file_operation::start, file_operation::cancel};
constexpr op_type write_at_type{"write_at", file_operation::start, file_operation::cancel};
constexpr op_type sync_type{"sync", file_operation::start, file_operation::cancel};

}  // namespace

op<std::size_t> reactor::read_at(int fd, std::span<std::byte> into, std::uint64_t offset) {
  return {read_at_type, scheduler_->target, file_arguments{file_verb::read, fd, into, offset}};
}

op<std::size_t> reactor::write_at(int fd, std::span<const std::byte> from, std::uint64_t offset) {
  const std::span source(const_cast<std::byte*>(from.data()), from.size());
  return {write_at_type, scheduler_->target, file_arguments{file_verb::write, fd, source, offset}};
}

op<void> reactor::sync(int fd) {
  return {sync_type, scheduler_->target, file_arguments{file_verb::sync, fd, {}, 0}};
}

}  // namespace cordma
