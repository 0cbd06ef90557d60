#include "models/checks/drive_rule.hpp"

namespace peerlane::models {

// Declares a rule's factory, which its own file defines, and gives its address.
#define PEERLANE_DRIVE_RULE(make)                                   \
  [] {                                                              \
    extern std::unique_ptr<DriveRule> make(const DriveRule::Site&); \
    return make;                                                    \
  }()

std::vector<std::unique_ptr<DriveRule>> make_drive_rules(const DriveRule::Site& site) {
  std::vector<std::unique_ptr<DriveRule>> rules;
  for (const auto make : {
           PEERLANE_DRIVE_RULE(make_refusal_rule),
       }) {
    rules.push_back(make(site));
  }
  return rules;
}

}  // namespace peerlane::models
