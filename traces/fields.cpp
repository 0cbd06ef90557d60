#include "traces/fields.hpp"

#include "traces/text.hpp"

namespace peerlane::traces {

bool Fields::split(std::string_view line) {
  fields_.clear();
  unquoted_.clear();
  unquoted_.reserve(line.size());  // Fields point into it, so it must not move.
  const char* at = line.data();
  const char* const end = at + line.size();
  const bool by_blanks = separator_ == ' ';
  const char separator = separator_;
  while (true) {
    while (at != end && is_blank(*at) && (by_blanks || *at != separator)) ++at;
    if (at != end && *at == '"') {
      if (!take_quoted(at, end)) return false;
    } else {
      const char* const start = at;
      if (by_blanks) {
        while (at != end && !is_blank(*at)) ++at;
      } else {
        while (at != end && *at != separator) ++at;
      }
      const char* stop = at;
      while (stop != start && is_blank(stop[-1])) --stop;
      fields_.emplace_back(start, stop - start);
    }
    if (at == end) return true;
    ++at;
  }
}

bool Fields::take_quoted(const char*& at, const char* end) {
  const std::size_t start = unquoted_.size();
  for (++at;; ++at) {
    if (at == end) return false;
    if (*at == '"' && (++at == end || *at != '"')) break;
    unquoted_ += *at;
  }
  // Text after the closing quote belongs to the field, as it does in a spreadsheet.
  for (; at != end && !separates(*at); ++at) {
    if (!is_blank(*at)) unquoted_ += *at;
  }
  fields_.push_back(std::string_view(unquoted_).substr(start));
  return true;
}

bool Fields::resembles_data() const {
  std::size_t filled = 0;
  std::size_t numbers = 0;
  for (const std::string_view field : fields_) {
    filled += field.empty() ? 0 : 1;
    numbers += parse_scaled(field, 1, true) || parse_whole(field) ? 1 : 0;
  }
  // A title has blanks too, so between blanks it takes more numbers to tell.
  return numbers >= 2 && filled >= 3 && (separator_ != ' ' || 2 * numbers > filled);
}

}  // namespace peerlane::traces
