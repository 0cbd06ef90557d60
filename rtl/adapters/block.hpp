#pragma once

// A block as its adapter sees it: pins, and a way to evaluate it. Blocks in shared libraries are
// reached through these types, so a change to them or to the pins needs a new kInterfaceVersion.

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace peerlane::rtl {

inline constexpr std::uint32_t kInterfaceVersion = 1;

/// A port of the block that holds a T, whose first member is the last field in SystemVerilog.
template <class T>
class Pin {
 public:
  static_assert(std::has_unique_object_representations_v<T>, "a message has no padding");

  template <class Port>
  void bind(Port& port) {
    // Verilator keeps a port in 1, 2, 4 or 8 bytes, or else in 32-bit words.
    static_assert(sizeof(Port) >= sizeof(T) && sizeof(Port) - sizeof(T) < 4,
                  "the port is not as wide as the interface says");
    place_ = &port;
  }

  [[nodiscard]] T get() const {
    T value;
    std::memcpy(&value, place_, sizeof(T));
    return value;
  }
  void set(const T& value) { std::memcpy(place_, &value, sizeof(T)); }
  [[nodiscard]] std::byte* bytes() const { return static_cast<std::byte*>(place_); }

 private:
  void* place_ = nullptr;
};

/// A ready/valid stream, in either direction.
template <class T>
struct Stream {
  template <class Port>
  void bind(std::uint8_t& valid_port, std::uint8_t& ready_port, Port& data_port) {
    valid = &valid_port;
    ready = &ready_port;
    data.bind(data_port);
  }

  [[nodiscard]] bool moves() const { return (*valid & *ready) != 0; }

  std::uint8_t* valid = nullptr;
  std::uint8_t* ready = nullptr;
  Pin<T> data;
};

/// What one instance of a block is made with.
struct Instance {
  std::string name;
  std::vector<std::string> plusargs;
  std::string waves;     ///< A VCD file, or empty.
  std::string coverage;  ///< A file for verilator_coverage, or empty.
};

class Block {
 public:
  virtual ~Block() = default;

  /// Sets the clock and lets the block settle. Returns false once it has stopped itself, by an
  /// assertion, $stop or $finish.
  virtual bool eval(bool clock, std::uint64_t picoseconds) = 0;
  /// What it said as it stopped.
  [[nodiscard]] virtual std::string last_words() const = 0;

  std::uint8_t* reset_n = nullptr;
  std::uint8_t* busy = nullptr;
};

enum class Role : std::uint8_t { queue_engine, switch_port };

/// A Verilated design. A shared library gives its own through `peerlane_rtl_design`.
struct Design {
  std::uint32_t interface_version;
  Role role;
  const char* top;
  bool has_coverage;
  /// The block is an EngineBlock or a PortBlock, as the role says.
  std::unique_ptr<Block> (*make)(const Instance& instance);
};

}  // namespace peerlane::rtl
