#include "models/pcie/config.hpp"

#include <array>
#include <bit>

#include "drivers/errors.hpp"
#include "models/core/units.hpp"

namespace peerlane::models::pcie {

void declare(Parameters& parameters, FabricConfig& config) {
  using enum Provenance;
  parameters.binary_size({"max_payload", assumed, "The most data in one packet (MPS)."},
                         config.max_payload, 128, 4096);
  parameters.size({"credits", assumed,
                   "A port's receive buffer for each of writes, read requests and completions."},
                  config.credits, 8 * kKiB + 256, 16 * kMiB);
  parameters.count({"train", assumed,
                    "The most packets that travel as one event. 1 is the packet-level reference."},
                   config.train, 1, 256);
  parameters.number({"link_overhead", assumed,
                     "The share of a link that acknowledgements and credit updates take."},
                    config.link_overhead, 0, 0.5);
  parameters.time(
      {"link_latency", assumed, "The delay of a link's physical and link layers, one way."},
      config.link_latency);
}

void declare(Parameters& parameters, LinkConfig& config) {
  using enum Provenance;
  parameters.text(
      {"parent", datasheet,
       "What it is plugged into: root or a switch. A list deals the parts out in turn."},
      config.parent);
  parameters.count({"generation", datasheet, "The PCIe generation of the link to its parent."},
                   config.generation, 1, 6);
  const std::string widths = "1, 2, 4, 8, 12, 16 or 32";
  parameters.add(
      {"lanes", datasheet, "The width of that link."}, widths,
      [=, &config](std::string_view text) {
        const std::uint64_t lanes = parse_count(text.substr(text.starts_with('x') ? 1 : 0));
        if (lanes != 12 && (!std::has_single_bit(lanes) || lanes > 32))
          throw InputError("expected " + widths);
        config.lanes = lanes;
      },
      [&config] { return std::to_string(config.lanes); });
}

void declare(Parameters& parameters, SwitchConfig& config) {
  declare(parameters, config.link);
  parameters.time({"latency", Provenance::datasheet, "The delay from one port to another."},
                  config.latency);
}

void declare(Parameters& parameters, EndpointConfig& config) {
  using enum Provenance;
  parameters.binary_size(
      {"max_read_request", assumed, "The most data that one read request asks for (MRRS)."},
      config.max_read_request, 128, 4096);
  parameters.count({"tags", specification, "The most read requests that it has outstanding."},
                   config.tags, 1, 16384);
  parameters.time(
      {"bus_read_latency", assumed, "From a read request's arrival until its data leaves."},
      config.read_latency);
  parameters.time({"bus_write_latency", assumed, "From a write's arrival until it takes effect."},
                  config.write_latency);
}

void declare(Parameters& parameters, RootConfig& config) {
  using enum Provenance;
  parameters.time({"root_latency", assumed, "The delay through the root complex."}, config.latency);
  parameters.bandwidth({"memory_bandwidth", assumed, "What host memory gives devices, each way."},
                       config.memory_bandwidth);
  declare(parameters, config.endpoint);
}

Rate packet_rate(const FabricConfig& fabric, const LinkConfig& link) {
  // Bits a second on one lane, less the line code. A flit of generation 6 gives packets 236 of 256
  // bytes.
  constexpr std::array kLane{2.5e9 * 8 / 10,   5e9 * 8 / 10,     8e9 * 128 / 130,
                             16e9 * 128 / 130, 32e9 * 128 / 130, 64e9 * 236 / 256};
  // Flits carry the acknowledgements and credit updates in their other 20 bytes.
  const double overhead = link.generation >= 6 ? 0 : fabric.link_overhead;
  return Rate(kLane.at(link.generation - 1) / 8 * link.lanes * (1 - overhead));
}

}  // namespace peerlane::models::pcie
