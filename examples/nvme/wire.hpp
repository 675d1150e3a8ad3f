// The structures of NVMe over Fabrics on RDMA that this example uses. All are little-endian.
#pragma once

#include <boost/endian/arithmetic.hpp>

#include <array>
#include <cstdint>

namespace nvme {

using u8 = std::uint8_t;
using u16 = boost::endian::little_uint16_t;
using u24 = boost::endian::little_uint24_t;
using u32 = boost::endian::little_uint32_t;
using u64 = boost::endian::little_uint64_t;

// The private data of rdma_connect.
struct queue_request {
  u16 format, queue_id, receive_depth, last_send_index, controller_id;
  std::array<u8, 22> reserved;
};

enum class opcode : u8 {
  write = 0x01,
  read = 0x02,
  identify = 0x06,
  set_features = 0x09,
  fabrics = 0x7f,
};
enum fabrics_type : u8 { set_property = 0x00, connect = 0x01, get_property = 0x04 };

// Where the target reads or writes a command's data.
struct keyed_data_block {
  static constexpr u8 plain = 0x40;
  static constexpr u8 invalidated_by_answer = 0x4f;

  u64 address;
  u24 length;
  u32 key;
  u8 type = plain;
};

struct command {
  opcode operation;
  u8 flags = 0x40;  // The data pointer is a scatter-gather list.
  u16 id;
  u32 subject;  // a namespace, or a fabrics_type
  std::array<u8, 16> reserved;
  keyed_data_block data;
  std::array<u32, 6> words;  // 10 to 15
};

struct completion {
  u64 result;
  u16 queue_head, queue_id, command_id, status_and_phase;
};

struct connect_data {
  std::array<u8, 16> host_id;
  u16 controller_id;
  std::array<u8, 238> reserved;
  std::array<char, 256> subsystem, host, padding;
};

// The starts of the two answers to `identify`.
struct controller_identity {
  u16 vendor, subsystem_vendor;
  std::array<char, 20> serial_number;
  std::array<char, 40> model;
};
struct namespace_identity {
  struct block_format {
    u16 metadata_size;
    u8 size_exponent, performance;
  };

  u64 blocks, capacity, used;
  u8 features, last_format, format_in_use;
  std::array<u8, 101> reserved;
  std::array<block_format, 16> formats;
};

static_assert(sizeof(queue_request) == 32 && sizeof(command) == 64 && sizeof(completion) == 16 &&
              sizeof(connect_data) == 1024 && sizeof(namespace_identity) == 192);

}  // namespace nvme
