#pragma once

// Each function gives a block and its C++ model the same random traffic. It returns the first
// difference between them, or the rule that the block broke, or else nothing.

#include <string>

#include "rtl/adapters/options.hpp"

namespace peerlane::test {

std::string queues_in_lock_step(const rtl::Options& options, std::uint64_t seed);
std::string walks_in_lock_step(const rtl::Options& options, std::uint64_t seed);
std::string port_in_lock_step(const rtl::Options& options, std::uint64_t seed);
/// More packets than the port has room for.
std::string flooded_port_in_lock_step(const rtl::Options& options);

}  // namespace peerlane::test
