#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "traces/fields.hpp"
#include "traces/format.hpp"

namespace peerlane::traces {

/// Whether a line has a shape that only one format has. Its values may still be wrong.
using LineTest = bool (*)(std::string_view line);

/// Certain if any line at the start of the file passes the test.
Fit fit_lines(const Sample& sample, LineTest test);

/// The lines of a format that has words between blanks, but is no table. A title is passed over,
/// and cells that a spreadsheet quoted or separated otherwise become words again.
class Lines {
 public:
  Lines(Input& input, LineTest test, Collector& collector);

  /// The next line that is not empty, without the blanks around it. Comments are lines too.
  std::optional<std::string_view> next();

 private:
  Input& input_;
  Collector& collector_;
  std::size_t above_ = 0;  ///< Lines still to come above the first that passes the test.
  std::optional<Fields> cells_;
  std::string words_;
};

}  // namespace peerlane::traces
