#include "models/host/config.hpp"

namespace peerlane::models {

void declare(Parameters& parameters, HostConfig& config) {
  using enum Provenance;
  declare(parameters, config.root);
  parameters.size({"memory", assumed, "Host memory."}, config.cpu.memory, kMiB, 64 * kKiB * kGiB);
  parameters.count({"cores", assumed, "The most CPU threads that poll at once."},
                   config.cpu.multiprocessors, 1, 1024);
  parameters.time({"atomic_time", assumed, "A CPU's read-modify-write."}, config.cpu.atomic);
  parameters.time({"register_store_time", assumed, "A CPU's store to a device's register."},
                  config.cpu.register_store);
  parameters.time(
      {"task_switch_time", assumed, "A polling thread's turning from one request to another."},
      config.cpu.task_switch);
}

}  // namespace peerlane::models
