#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/core/time.hpp"

namespace peerlane::models {

/// Where a default comes from.
enum class Provenance : std::uint8_t { specification, datasheet, measured, fitted, assumed };

const char* name_of(Provenance provenance);

/// Text that parse_time turns into the very same time.
std::string exact_time(Time time);

/// One setting, bound to the variable that holds it.
struct Parameter {
  std::string key;
  std::string help;
  Provenance provenance;
  std::string range;  ///< In words, such as "1 to 16".
  /// Throws InputError with what was expected.
  std::function<void(std::string_view)> set;
  /// Text that `set` turns into the very same value.
  std::function<std::string()> get;
};

/// The settings of one part. Each model has a `declare(Parameters&, ItsConfig&)`, from which come
/// machine files, `--set`, their error messages and the reference page.
class Parameters {
 public:
  struct About {
    const char* key;
    Provenance provenance;
    const char* help;
  };

  void count(About about, std::uint32_t& value, std::uint32_t least, std::uint32_t most);
  void size(About about, std::uint64_t& value, std::uint64_t least, std::uint64_t most);
  /// A size that is a power of two.
  void binary_size(About about, std::uint64_t& value, std::uint64_t least, std::uint64_t most);
  void time(About about, Time& value, Time least = {}, Time most = 1s);
  void bandwidth(About about, Rate& value);
  /// Operations a second.
  void rate(About about, Rate& value);
  void number(About about, double& value, double least, double most);
  void flag(About about, bool& value);
  void text(About about, std::string& value);

  /// `names` are those of the values 0, 1, 2 and so on.
  template <class Enum>
  void choice(About about, Enum& value, std::vector<std::string> names) {
    choice(
        about, std::move(names), [&value](std::size_t index) { value = static_cast<Enum>(index); },
        [&value] { return static_cast<std::size_t>(value); });
  }

  void add(About about, std::string range, std::function<void(std::string_view)> set,
           std::function<std::string()> get);

  [[nodiscard]] const std::vector<Parameter>& all() const { return all_; }
  [[nodiscard]] const Parameter* find(std::string_view key) const;

 private:
  void choice(About about, std::vector<std::string> names, std::function<void(std::size_t)> set,
              std::function<std::size_t()> get);

  std::vector<Parameter> all_;
};

}  // namespace peerlane::models
