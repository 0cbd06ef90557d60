#include "sim/results/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace peerlane::sim {
namespace {

using Json = nlohmann::ordered_json;

std::string one_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Indented, but with each list of numbers on one line.
void print_json(const Json& json, const std::string& indent, std::string& text) {
  if (!json.is_structured() || json.empty() || (json.is_array() && json.front().is_number())) {
    text += one_line(json);
    return;
  }
  const char* separator = json.is_array() ? "[\n" : "{\n";
  for (auto item = json.begin(); item != json.end(); ++item, separator = ",\n") {
    text.append(separator).append(indent).append("  ");
    if (json.is_object()) text += one_line(item.key()) + ": ";
    print_json(*item, indent + "  ", text);
  }
  text += "\n" + indent + (json.is_array() ? "]" : "}");
}

}  // namespace

std::string to_json(const Fields& fields) {
  Json json{{"schema", kSchema}};
  for (const auto& [path, value] : fields) {
    std::string pointer = "/" + path;
    std::replace(pointer.begin(), pointer.end(), '.', '/');
    json[Json::json_pointer(pointer)] =
        std::visit([](const auto& held) { return Json(held); }, value);
  }
  std::string text;
  print_json(json, "", text);
  return text + "\n";
}

}  // namespace peerlane::sim
