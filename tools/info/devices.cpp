// Collects the attributes of each device.
#include "tools/info/survey.hpp"

namespace info {
namespace {

// One device's trouble must not hide the others.
device_survey survey_device(const cordma::device_identity& identity) {
  device_survey found{.identity = identity};
  try {
    const cordma::rdma_device opened = cordma::rdma_device::open(identity.name).value();
    found.attributes = opened.attributes().value();
    found.ports = opened.ports().value();
    found.gids = opened.gids().value();
    found.raw_clock = opened.raw_clock();
  } catch (const cordma::failure& thrown) {
    found.failure = thrown.cause();
  }
  return found;
}

}  // namespace

std::vector<device_survey> survey_devices(const std::string& name) {
  const std::vector<cordma::device_identity> listed = cordma::list_devices().value();
  std::vector<device_survey> found;
  for (const cordma::device_identity& each : listed) {
    if (name.empty() || each.name == name) found.push_back(survey_device(each));
  }
  // Opening it fails with an error that lists the devices that are present.
  if (found.empty() && !name.empty()) (void)cordma::rdma_device::open(name).value();
  return found;
}

}  // namespace info
