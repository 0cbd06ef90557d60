#pragma once

// Makes a Block of the class that Verilator generates. cmake/Verilate.cmake includes this once for
// each design.

#include <verilated.h>
#include <verilated_vcd_c.h>
#if VM_COVERAGE
#include <verilated_cov.h>
#endif

#include <optional>

#include "rtl/adapters/engine_pins.hpp"
#include "rtl/adapters/port_pins.hpp"

namespace peerlane::rtl {

/// Why the latest block of this thread stopped.
std::string take_last_words();

template <class Model, class Pins>
class VerilatedBlock final : public Pins {
 public:
  explicit VerilatedBlock(const Instance& instance) : coverage_(instance.coverage) {
    std::vector<const char*> arguments{"peerlane"};
    for (const std::string& plusarg : instance.plusargs) arguments.push_back(plusarg.c_str());
    Verilated::threadContextp(&context_);
    context_.commandArgs(static_cast<int>(arguments.size()), arguments.data());
    context_.threads(1);
    context_.fatalOnError(false);
    context_.traceEverOn(!instance.waves.empty());
    model_.emplace(&context_, instance.name.c_str());
    this->reset_n = &model_->rst_ni;
    this->busy = &model_->busy_o;
    this->bind(*model_);
    if (!instance.waves.empty()) {
      model_->trace(&waves_.emplace(), /*levels=*/99);
      waves_->open(instance.waves.c_str());
    }
  }

  ~VerilatedBlock() override {
    Verilated::threadContextp(&context_);
    model_->final();
#if VM_COVERAGE
    if (!coverage_.empty()) context_.coveragep()->write(coverage_.c_str());
#endif
  }

  bool eval(bool clock, std::uint64_t picoseconds) override {
    Verilated::threadContextp(&context_);
    context_.time(picoseconds);
    model_->clk_i = clock ? 1 : 0;
    model_->eval_step();
    if (waves_) waves_->dump(picoseconds);
    return !context_.gotFinish();
  }

  [[nodiscard]] std::string last_words() const override {
    return take_last_words();
  }

  static constexpr Design design(const char* top) {
    return {kInterfaceVersion, Pins::kRole, top, VM_COVERAGE != 0,
            [](const Instance& instance) -> std::unique_ptr<Block> {
              return std::make_unique<VerilatedBlock>(instance);
            }};
  }

 private:
  std::string coverage_;
  VerilatedContext context_;
  std::optional<Model> model_;
  std::optional<VerilatedVcdC> waves_;
};

}  // namespace peerlane::rtl
