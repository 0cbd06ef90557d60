#pragma once

#include <span>

#include "drivers/hw/inventory.hpp"

namespace peerlane::hw {

/// Hands the drives to `driver`, which is kVfioDriver or kModuleDriver. It writes nothing to them.
/// Returns the data found on each, in words.
///
/// Before it changes anything, it throws InputError when a drive is in use, and MissingError when
/// the driver cannot work here.
std::vector<std::vector<std::string>> bind_drives(const Inventory& inventory,
                                                  std::span<const Drive> drives,
                                                  std::string_view driver);

/// Gives a drive back to the kernel's driver, and waits for its block devices. Throws InputError
/// while a program runs it.
void release_drive(const Inventory& inventory, const Drive& drive);

}  // namespace peerlane::hw
