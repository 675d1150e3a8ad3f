#include <algorithm>
#include <array>
#include <ostream>
#include <vector>

#include <cordma/lib/error/error.hpp>

namespace cordma {
namespace {

struct meaning {
  errc kind;
  std::errc standard;
  const char* text;
};

constexpr std::array meanings{
    meaning{errc::closed, std::errc::connection_reset, "closed"},
    meaning{errc::peer_lost, std::errc::connection_aborted, "the peer stopped answering"},
    meaning{errc::cancelled, std::errc::operation_canceled, "cancelled"},
    meaning{errc::timed_out, std::errc::timed_out, "timed out"},
    meaning{errc::refused, std::errc::connection_refused, "connection refused"},
    meaning{errc::rejected, std::errc::connection_refused, "rejected"},
    meaning{errc::unreachable, std::errc::host_unreachable, "unreachable"},
    meaning{errc::address_in_use, std::errc::address_in_use, "address in use"},
    meaning{errc::message_too_large, std::errc::message_size, "message too large"},
    meaning{errc::access_denied, std::errc::permission_denied, "access denied"},
    meaning{errc::no_device, std::errc::no_such_device, "no RDMA device"},
    meaning{errc::device_removed, std::errc::no_such_device, "the device was removed"},
    meaning{errc::resource_limit, std::errc::not_enough_memory, "resource limit"},
    meaning{errc::invalid_argument, std::errc::invalid_argument, "invalid argument"},
    meaning{errc::unsupported, std::errc::not_supported, "unsupported"},
    meaning{errc::protocol_error, std::errc::protocol_error, "protocol error"},
    meaning{errc::device_error, std::errc::io_error, "device error"},
    meaning{errc::call_failed, std::errc::io_error, "the handler failed"},
};

const meaning* meaning_of(int value) {
  const auto* found = std::ranges::find(meanings, static_cast<errc>(value), &meaning::kind);
  return found == meanings.end() ? nullptr : found;
}

class category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "cordma"; }

  std::string message(int value) const override {
    if (const meaning* known = meaning_of(value)) return known->text;
    return value == 0 ? "no error" : "unknown error";
  }

  std::error_condition default_error_condition(int value) const noexcept override {
    if (const meaning* known = meaning_of(value)) return known->standard;
    return {value, *this};
  }
};

// It is never destroyed, since static destructors and other threads may use it during exit.
union lasting_category {
  constexpr lasting_category() : instance() {}
  ~lasting_category() {}  // NOLINT(modernize-use-equals-default): that would be deleted.
  category instance;
};

constinit const lasting_category the_category;

}  // namespace

struct error::particulars {
  std::string detail;
  std::vector<std::byte> private_data;
};

std::error_code make_error_code(errc kind) {
  return {static_cast<int>(kind), the_category.instance};
}

error::error(errc kind, std::string_view detail) : kind_(kind) {
  if (!detail.empty()) {
    particulars_ = std::make_shared<particulars>(particulars{std::string(detail), {}});
  }
}

std::error_code error::code() const {
  return kind_ == errc{} ? std::error_code() : make_error_code(kind_);
}

std::string error::message() const {
  std::string text;
  if (operation_ != nullptr) text.append(operation_).append(": ");
  text += make_error_code(kind_).message();
  if (particulars_) text.append(": ").append(particulars_->detail);
  return text;
}

std::span<const std::byte> error::private_data() const {
  if (!particulars_) return {};
  return particulars_->private_data;
}

std::ostream& operator<<(std::ostream& out, const error& cause) { return out << cause.message(); }

failure::failure(error cause)
    : std::system_error(cause.code()),
      cause_(std::move(cause)),
      message_(std::make_shared<std::string>(cause_.message())) {}

void throw_exception_from_error(const error& cause, const boost::source_location&) {
  throw failure(cause);
}

namespace detail {

std::string_view error_access::detail(const error& cause) {
  if (!cause.particulars_) return {};
  return cause.particulars_->detail;
}

error error_access::during(const char* operation, error cause) {
  cause.operation_ = operation;
  return cause;
}

error error_access::rejection(std::string_view detail, std::span<const std::byte> private_data) {
  error made(errc::rejected);
  made.particulars_ = std::make_shared<error::particulars>(
      error::particulars{std::string(detail), {private_data.begin(), private_data.end()}});
  return made;
}

}  // namespace detail
}  // namespace cordma
