#include "sim/hil/pace.hpp"

#include <fmt/core.h>

#include "models/core/units.hpp"

namespace peerlane::sim {

void report_pace(const Pace& pace, Result& result) {
  constexpr double kTolerated = 0.05;
  constexpr double kFullyBusy = 0.95;

  double in_drive = 0;
  for (const Stage& stage : result.drive_stages) in_drive += stage.microseconds / 1e6;
  const double whole = in_drive + pace.copying + pace.host_lag;
  const double share = whole > 0 ? pace.host_lag / whole : 0;
  const double busiest = result.resources.empty() ? 0 : result.resources.front().utilization;
  // A modelled part that never idles gave all that it has, however late.
  const bool late = share > kTolerated && busiest < kFullyBusy;
  const bool copying = in_drive > 0 && pace.copying > 2 * in_drive && busiest < kFullyBusy;
  const bool lagging = late || copying;

  result.set("hil.lagging", lagging);
  result.set("hil.lag_share", share);
  result.set("hil.lag_us", pace.host_lag * 1e6);
  result.set("hil.copy_us", pace.copying * 1e6);
  if (whole == 0) return;
  result.show("Pace", fmt::format("{}the host threads ran {} behind the models, {:.0f}% of a "
                                  "command's time; the copy kernel's round trip took {}",
                                  lagging ? "LAGGING: " : "", models::format_seconds(pace.host_lag),
                                  100 * share, models::format_seconds(pace.copying)));
  if (!lagging) return;
  result.notes.emplace_back(
      "The host did not keep the models' pace, so these are not the drives' figures.");
  result.bottleneck = {
      late ? "host threads" : "copy kernel", busiest,
      fmt::format("{} The busiest modelled part is only {:.0f}% busy.",
                  late
                      ? "The host threads that run the drives lag."
                      : "The copy kernel, or the real link under it, takes longer than the drives.",
                  100 * busiest)};
}

}  // namespace peerlane::sim
