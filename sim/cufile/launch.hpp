#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/cufile/event.hpp"

namespace peerlane::cufile {

enum class CudaChoice : std::uint8_t { automatic, real, stand_in };

struct Launch {
  std::vector<std::string> command;
  std::string keep_record;  ///< Where to leave a copy of the record, if anywhere.
  CudaChoice cuda = CudaChoice::automatic;
  std::uint32_t gpus = 1;         ///< How many the stand-in shows.
  bool output_to_stderr = false;  ///< Keeps standard output free for the result.
};

struct Recording {
  std::vector<Event> events;
  bool used_stand_in = false;
  int exit_code = 0;  ///< 128 plus the signal's number, if one ended the program.
};

/// Runs a program on Peerlane's cuFile library, and waits for it. Throws InputError when it cannot
/// start, and MissingError when the libraries are not in ../lib/peerlane from this executable.
Recording record_program(const Launch& launch);

}  // namespace peerlane::cufile
