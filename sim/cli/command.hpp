#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace peerlane::cli {

enum ExitCode : int {
  passed = 0,
  failed = 1,
  bad_input = 2,
  missing = 3,
  internal_error = 70,
  interrupted = 130
};

/// A command of the program, or the program. It keeps CLI11's headers, which are slow to compile,
/// out of the files that declare options. Handlers run only for options that were given, and an
/// InputError from one is reported with the option and its value.
class Command {
 public:
  using Handler = std::function<void(const std::string& value)>;

  explicit Command(CLI::App& app) : app_(&app) {}

  /// A subcommand, or the one that already has that name. `examples` are lines for its help.
  Command subcommand(const std::string& name, const std::string& about,
                     const std::string& examples = "");

  /// Later options are listed under this heading.
  void heading(std::string title) { heading_ = std::move(title); }
  /// If it is given twice, the handler runs twice.
  void option(const std::string& name, const std::string& value_name, const std::string& help,
              Handler handler);
  void option(const std::string& name, const std::string& value_name, const std::string& help,
              std::string& value);
  void flag(const std::string& name, const std::string& help, bool& value);
  void argument(const std::string& name, const std::string& help, std::string& value,
                bool required = true);
  void arguments(const std::string& name, const std::string& help, std::vector<std::string>& values,
                 bool required = true);

  /// Leaves every argument, `--help` too, to the action.
  void accept_anything();

  /// What the command does once its options are read. It returns the exit code.
  void action(std::function<int()> run);

  /// An object that lives as long as the program, for options to be read into.
  template <class T>
  T& state() {
    auto object = std::make_shared<T>();
    keep(object);
    return *object;
  }

 private:
  static void keep(std::shared_ptr<void> object);

  CLI::App* app_;
  std::string heading_ = "Options";
};

/// The program's arguments, after its name.
const std::vector<std::string>& program_arguments();

/// Parses the arguments and runs the command that they name. Reports errors, and returns the exit
/// code.
int run_program(int argc, char** argv, void (*add_commands)(Command& program));

}  // namespace peerlane::cli
