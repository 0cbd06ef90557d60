#pragma once

#include <memory>
#include <string>

#include "drivers/fs/server.hpp"

namespace peerlane::fs {

/// Answers the same calls in GPUfs's way: kernels post them in host memory, and the host's thread
/// makes system calls under `directory` and copies the data. The GPU keeps no cache of it. Layouts
/// mean nothing here, and CPU threads have their own system calls.
///
/// It keeps a descriptor for each file that was opened, and so raises the process's limit on them.
std::unique_ptr<Server> serve_from_host(gpu::Host& host, const std::string& directory,
                                        const ServiceOptions& options);

}  // namespace peerlane::fs
