#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace peerlane::traces {

/// The separators that tables come with. A blank stands for any run of blanks and tabs.
inline constexpr std::array kSeparators = {',', ';', '\t', '|', ' '};

/// Whether a spreadsheet would take this text for a formula, unless an apostrophe comes first.
inline bool needs_guard(std::string_view text) {
  return !text.empty() && std::string_view("=+-@'\t\r\n ").find(text[0]) != std::string_view::npos;
}

/// The fields of one row of a table, without their quotes and the blanks around them.
class Fields {
 public:
  explicit Fields(char separator) : separator_(separator) {}
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  /// Returns false if the line ends inside quotes.
  bool split(std::string_view line);

  [[nodiscard]] std::size_t size() const { return fields_.size(); }
  /// The number of fields up to the last that is not empty.
  [[nodiscard]] std::size_t width() const {
    std::size_t width = fields_.size();
    while (width > 0 && fields_[width - 1].empty()) --width;
    return width;
  }
  /// Empty beyond the last field.
  std::string_view operator[](std::size_t index) const {
    return index < fields_.size() ? fields_[index] : std::string_view();
  }

  /// Whether this is more like a request, even a malformed one, than like a title or a header.
  [[nodiscard]] bool resembles_data() const;

 private:
  [[nodiscard]] bool separates(char c) const {
    return c == separator_ || (c == '\t' && separator_ == ' ');
  }
  bool take_quoted(const char*& at, const char* end);

  char separator_;
  std::vector<std::string_view> fields_;
  std::string unquoted_;
};

}  // namespace peerlane::traces
