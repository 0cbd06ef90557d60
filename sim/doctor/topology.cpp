// hwloc's library refuses files newer than itself, so the XML is read directly.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <pugixml.hpp>

#include "drivers/errors.hpp"
#include "sim/doctor/survey.hpp"
#include "traces/input.hpp"
#include "traces/text.hpp"
#include "traces/text_encoding.hpp"

namespace peerlane::doctor {
namespace {

using Node = pugi::xml_node;

/// hwloc gives GB/s alone. Of the links with that speed, this picks the nearest to `usual_lanes`.
Link link_from_bandwidth(double gigabytes, int usual_lanes) {
  constexpr std::array kPerLane = {0.25, 0.5, 0.985, 1.969, 3.938, 7.7};
  Link best;
  for (int generation = 1; generation <= 6; ++generation) {
    for (int lanes = 1; lanes <= 16; lanes *= 2) {
      const bool fits = std::abs(kPerLane.at(generation - 1) * lanes / gigabytes - 1) < 0.05;
      const bool nearer = std::abs(lanes - usual_lanes) < std::abs(best.lanes - usual_lanes);
      if (fits && (!best.known() || nearer)) best = {generation, lanes, true};
    }
  }
  return best;
}

/// An <info> of this object or of one below it.
std::string info(Node object, const char* name) {
  return object
      .find_node([&](Node node) {
        return std::strcmp(node.name(), "info") == 0 &&
               std::strcmp(node.attribute("name").value(), name) == 0;
      })
      .attribute("value")
      .value();
}

std::string_view type_of(Node object) {
  return object.attribute("type").value();
}
bool is_package(Node object) {
  return type_of(object) == "Package" || type_of(object) == "Socket";
}

class Importer {
 public:
  explicit Importer(const std::string& path) {
    traces::Input input(path);
    survey_.source = input.name();
    while (const auto line = input.next_line()) text_.append(*line) += '\n';
    text_ = traces::valid_utf8(text_);
  }

  Survey run() {
    const pugi::xml_parse_result parsed =
        document_.load_buffer(text_.data(), text_.size(), pugi::parse_default, pugi::encoding_utf8);
    if (!parsed)
      fail(parsed.offset,
           fmt::format("expected the XML of hwloc or NCCL: {}", parsed.description()));
    const Node root = document_.document_element();
    if (std::strcmp(root.name(), "topology") == 0 && !root.child("object").empty()) {
      survey_.cpu_vendor = info(root, "CPUVendor");
      survey_.cpu_name = info(root, "CPUModel");
      survey_.cpu_family = std::atoi(info(root, "CPUFamilyNumber").c_str());
      survey_.cpu_model = std::atoi(info(root, "CPUModelNumber").c_str());
      read_hwloc(root, {}, 0);
    } else if (std::strcmp(root.name(), "system") == 0 && !root.child("cpu").empty()) {
      read_nccl(root);
    } else {
      fail(root.offset_debug(), fmt::format("the document is <{}>, expected hwloc's <topology> "
                                            "with objects or NCCL's <system> with CPUs",
                                            root.name()));
    }
    return std::move(survey_);
  }

 private:
  [[noreturn]] void fail(std::ptrdiff_t offset, const std::string& problem) const {
    const std::string_view before = std::string_view(text_).substr(0, offset);
    throw InputError(
        fmt::format("{}:{}: {}", survey_.source, std::ranges::count(before, '\n') + 1, problem));
  }

  [[noreturn]] void refuse(Node node, const char* attribute, const char* expected) const {
    fail(node.offset_debug(),
         fmt::format("{} is {}, expected {}", attribute,
                     traces::excerpt(node.attribute(attribute).value()), expected));
  }

  void limit_depth(Node node, int depth) const {
    if (depth > 64) fail(node.offset_debug(), "elements are nested more than 64 deep");
  }

  /// Sockets are numbered as they appear.
  int socket_of(Node package) {
    if (std::ranges::find(packages_, package) == packages_.end()) packages_.push_back(package);
    survey_.sockets = static_cast<int>(packages_.size());
    return static_cast<int>(std::ranges::find(packages_, package) - packages_.begin());
  }

  /// `place` holds what a device takes from above: its socket, host bridge and parent.
  void read_hwloc(Node parent, const Device& above, int depth) {
    limit_depth(parent, depth);
    for (const Node object : parent.children("object")) {
      Device place = above;
      // Version 1 hangs bridges from a NUMA node, beside the package.
      const Node package = is_package(object)              ? object
                           : type_of(object) == "NUMANode" ? object.find_node(is_package)
                                                           : Node();
      if (!package.empty()) place.socket = socket_of(package);
      if (!object.attribute("pci_busid").empty()) {
        place.parent = survey_.add(hwloc_device(object, above));
      } else if (type_of(object) == "Bridge") {
        place.host_bridge = object.attribute("bridge_pci").value();
      }
      read_hwloc(object, place, depth + 1);
    }
  }

  Device hwloc_device(Node object, Device device) const {
    device.address = object.attribute("pci_busid").value();
    if (std::sscanf(object.attribute("pci_type").value(), "%4x [%4x:%4x]", &device.pci_class,
                    &device.vendor, &device.id) != 3) {
      refuse(object, "pci_type", "a class and ids, as in '0302 [10de:20b0]'");
    }
    if (const auto speed = object.attribute("pci_link_speed"); !speed.empty()) {
      const auto thousandths = traces::parse_scaled(speed.value(), 1000, true);
      if (!thousandths || *thousandths < 0) refuse(object, "pci_link_speed", "a number of GB/s");
      device.link = link_from_bandwidth(static_cast<double>(*thousandths) / 1000,
                                        device.pci_class == 0x0108 ? 4 : 16);
    }
    if (device.pci_class == 0x0604) return device;
    for (const char* name : {"GPUModel", "Model", "PCIDevice"}) {
      if (device.name.empty()) device.name = info(object, name);
    }
    device.bytes = std::strtoull(info(object, "Size").c_str(), nullptr, 10) * 1024;
    return device;
  }

  void read_nccl(Node system) {
    for (const Node cpu : system.children("cpu")) {
      survey_.cpu_vendor = cpu.attribute("vendor").value();
      survey_.cpu_family = cpu.attribute("familyid").as_int();
      survey_.cpu_model = cpu.attribute("modelid").as_int();
      const int socket = socket_of(cpu);
      read_nccl_devices(cpu, {.host_bridge = fmt::format("cpu{}", socket), .socket = socket}, 0);
    }
  }

  /// NCCL writes a whole switch as one bridge, and leaves root ports out.
  void read_nccl_devices(Node parent, const Device& above, int depth) {
    limit_depth(parent, depth);
    for (const Node pci : parent.children("pci")) {
      Device device = above;
      device.address = pci.attribute("busid").value();
      if (device.address.empty()) refuse(pci, "busid", "a PCI address");
      const bool holds_devices = !pci.child("pci").empty();
      device.pci_class = pci.attribute("class").as_uint(holds_devices              ? 0x060400
                                                        : pci.child("gpu").empty() ? 0x020000
                                                                                   : 0x030200) >>
                         8;
      if (device.pci_class == 0) refuse(pci, "class", "a PCI class, as in 0x030200");
      device.vendor = pci.attribute("vendor").as_uint();
      device.id = pci.attribute("device").as_uint();
      device.link = link_from_speed(pci.attribute("link_speed").value(),
                                    pci.attribute("link_width").as_int());
      if (device.pci_class == 0x0604) device.role = Role::switch_up;
      Device place = above;
      place.parent = survey_.add(device);
      read_nccl_devices(pci, place, depth + 1);
    }
  }

  std::string text_;
  pugi::xml_document document_;
  std::vector<Node> packages_;
  Survey survey_;
};

}  // namespace

Survey import_topology(const std::string& path) {
  return Importer(path).run();
}

}  // namespace peerlane::doctor
