#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {

// The memory of one libfabric message. Its address is the context of its request.
struct packet {
  fi_context2 scratch;  // the provider's, while it has the request
  std::span<std::byte> bytes;
  void* descriptor;
  bool is_for_receiving = false;
  std::uint64_t sender = 0;  // the id of the endpoint's user
  std::size_t size = 0;
};

// The packets of one domain, which are all the memory that its provider sees. They are registered
// whether or not it asks for that, so each provider runs as EFA does.
class packet_pool : immovable {
 public:
  result<packet*> take(fid_domain& domain) {
    if (free_.empty()) {
      if (auto grown = grow(domain); !grown) return grown.error();
    }
    packet* const last = free_.back();
    free_.pop_back();
    return last;
  }
  void give_back(packet& unused) { free_.push_back(&unused); }

  // An error entry's context may be the provider's own.
  packet* find(void* context) {
    for (packet& each : packets_) {
      if (&each == context) return &each;
    }
    return nullptr;
  }

 private:
  static constexpr std::size_t packets_in_a_block = 32;

  struct registered_block {
    mapping pages;
    handle<fid_mr> registration;
  };

  result<> grow(fid_domain& domain) {
    const library_call meanwhile;
    auto pages = mapping::anonymous(packets_in_a_block * packet_size);
    if (!pages) return pages.error();
    const std::span<std::byte> all = pages->bytes();
    fid_mr* made = nullptr;
    const int code = ::fi_mr_reg(&domain, all.data(), all.size(), FI_SEND | FI_RECV, 0,
                                 blocks_.size() + 1, 0, &made, nullptr);
    if (code != 0) return failed("fi_mr_reg", code);
    blocks_.push_back({std::move(*pages), handle<fid_mr>(made)});
    free_.reserve(blocks_.size() * packets_in_a_block);
    for (std::size_t offset = 0; offset != all.size(); offset += packet_size) {
      give_back(
          packets_.emplace_back(packet{{}, all.subspan(offset, packet_size), ::fi_mr_desc(made)}));
    }
    return {};
  }

  std::deque<registered_block> blocks_;
  std::deque<packet> packets_;
  std::vector<packet*> free_;
};

}  // namespace cordma::detail::ofi
