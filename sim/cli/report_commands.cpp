// `report` and `sweep`, which the Python package in reports/ carries out.

#include <unistd.h>

#include <algorithm>

#include "drivers/errors.hpp"
#include "sim/cli/reports_package.hpp"
#include "sim/cli/run_outputs.hpp"

namespace peerlane::cli {

void add_report_commands(Command& program) {
  for (const auto& [name, about] :
       {std::pair{"report", "Draw result files as one HTML page"},
        {"sweep", "Run a command over a grid of parameters, on all cores or on Slurm"}}) {
    Command command = program.subcommand(name, about, "");  // Its help is the package's.
    command.accept_anything();
    command.action([]() -> int {
      std::vector<std::string> words = reports_command(program_arguments());
      std::vector<char*> pointers(words.size() + 1);
      std::transform(words.begin(), words.end(), pointers.begin(),
                     [](std::string& word) { return word.data(); });
      execvp(pointers[0], pointers.data());
      throw MissingError("cannot run " + words[0]);
    });
  }
}

}  // namespace peerlane::cli
