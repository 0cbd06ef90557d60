#pragma once

// The ports of a switch port. rtl/pcie/pcie_pkg.sv has the same layouts, and explains the fields.

#include <array>

#include "rtl/adapters/block.hpp"

namespace peerlane::rtl {

struct PortBlock : Block {
  static constexpr Role kRole = Role::switch_port;
  static constexpr std::uint32_t kInputs = 64;
  static constexpr std::uint32_t kBeatBytes = 128;

  struct [[gnu::packed]] Header {
    std::uint64_t address;
    std::uint32_t id;
    std::uint16_t bytes;
    std::uint16_t credits;
    std::uint8_t beats;
    std::uint8_t kind;
    std::uint8_t source;
    std::uint8_t relaxed;
  };
  using Beat = std::array<std::byte, kBeatBytes>;
  using Credits = std::array<std::uint32_t, 3>;

  template <class Model>
  void bind(Model& model) {
    starved = &model.starved_o;
    link_free = &model.link_free_i;
    in.bind(model.in_valid_i, model.in_ready_o, model.in_i);
    in_data.bind(model.in_data_i);
    out.bind(model.out_valid_o, model.out_ready_i, model.out_o);
    out_data.bind(model.out_data_o);
    credit.bind(model.credit_valid_i, model.credit_ready_o, model.credit_i);
  }

  std::uint8_t* starved = nullptr;
  std::uint8_t* link_free = nullptr;
  Stream<Header> in;
  Pin<Beat> in_data;
  Stream<Header> out;
  Pin<Beat> out_data;
  Stream<Credits> credit;
};

}  // namespace peerlane::rtl
