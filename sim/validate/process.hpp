#pragma once

#include <string>
#include <vector>

namespace peerlane::sim {

struct Ending {
  int code = 0;  ///< 128 and the signal, if one ended it.
  std::string out;
  std::string err;
};

/// A running program, with its output going to files. No shell sees the arguments.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command,
                   const std::string& input_file = "/dev/null");
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills it, unless it was waited for.
  ~Process();

  [[nodiscard]] int id() const { return id_; }
  Ending wait();

 private:
  int id_ = 0;
  int out_;
  int err_;
};

}  // namespace peerlane::sim
