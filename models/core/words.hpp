#pragma once

// Small jobs on names, for readers of settings and their messages.

#include <string>
#include <string_view>
#include <vector>

namespace peerlane::models {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
/// The trimmed parts between separators. Empty text has none.
std::vector<std::string> split(std::string_view text, char separator);
/// "a, b or c".
std::string alternatives(const std::vector<std::string>& names);
/// The name that is fewest edits away from `text`. `names` is not empty.
std::string nearest(std::string_view text, const std::vector<std::string>& names);

}  // namespace peerlane::models
