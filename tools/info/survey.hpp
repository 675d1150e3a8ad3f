// All that cordma-info finds out.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <cordma/device.hpp>

namespace info {

struct device_survey {
  std::optional<int> numa_node() const {
    return identity.numa_node < 0 ? std::nullopt : std::optional(identity.numa_node);
  }

  cordma::device_identity identity;
  std::optional<cordma::error> failure;  // With one, the rest is not filled in.
  cordma::device_attributes attributes;
  std::vector<cordma::port_attributes> ports;
  std::vector<cordma::gid_entry> gids;
  cordma::result<std::uint64_t> raw_clock;
};

struct problem {
  std::string id;  // for scripts
  std::string what;
  std::string fix;
};

// One transport to one of the places that an address stands for.
struct way {
  std::string transport;
  std::string address;
  bool usable = false;
  std::string device;
  std::string reason;
};

struct route {
  // The first that is usable, or null.
  const way* choice() const;

  std::string address;
  std::vector<way> ways;  // in the order that connect() tries them
};

struct survey {
  std::vector<device_survey> devices;
  std::vector<problem> problems;
  std::optional<route> to_address;
};

// These two throw cordma::failure for a bad name or address. With no name it takes all devices.
std::vector<device_survey> survey_devices(const std::string& name);
route find_route(const std::string& address);

std::vector<problem> diagnose(const std::vector<device_survey>& devices);

void print_text(std::ostream& out, const survey& found);
void print_json(std::ostream& out, const survey& found);

}  // namespace info
