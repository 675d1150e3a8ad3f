// cordma-info: this host's RDMA devices, what is wrong with them, and the way to an address.
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>

#include "examples/program.hpp"
#include "tools/info/survey.hpp"

int main(int argc, char** argv) {
  std::optional<std::string> address;
  std::string device;
  bool json = false;
  example::program program("Shows this host's RDMA devices, and what keeps them from working.");
  program.option(
      "address", [&](const std::string& given) { address = given; },
      "Say which transport and device a connection to it would use, in place of the devices");
  program.option("--device", device, "Only the device of this name");
  program.flag("--json", json, "Print JSON, with the devices in any case");
  return program.run(argc, argv, [&] {
    info::survey found;
    if (address) found.to_address = info::find_route(*address);
    found.devices = info::survey_devices(device);
    found.problems = info::diagnose(found.devices);
    (json ? info::print_json : info::print_text)(std::cout, found);
    if (!std::cout.flush()) throw std::runtime_error("the report could not be written");
  });
}
