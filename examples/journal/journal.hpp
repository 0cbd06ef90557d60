#pragma once

#include "drivers/nvme/layout.hpp"

inline constexpr unsigned kPageWords = 1024;
inline constexpr unsigned kPageBytes = kPageWords * sizeof(unsigned);

/// Starts a kernel that computes `pages` pages, in which word i of the whole holds i, and writes
/// them to the start of the volume. The volume needs a client for each page. `ready` is a zeroed
/// word for each page, and `failures` counts the writes that fail.
void start_journal(const peerlane::nvme::Volume& volume, const peerlane::nvme::Buffer& buffer,
                   unsigned pages, unsigned* ready, unsigned* failures);
