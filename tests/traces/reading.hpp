#pragma once

#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <vector>

#include "tests/support/files.hpp"
#include "traces/trace.hpp"
#include "traces/writers.hpp"

namespace peerlane::traces {

inline std::vector<Request> drain(Cursor& cursor) {
  std::vector<Request> requests;
  while (const std::optional<Request> request = cursor.next()) requests.push_back(*request);
  return requests;
}

inline Trace read_text(std::string_view contents, const ReadOptions& options = {}) {
  const test::ScratchDir scratch;
  return Trace({scratch.write("trace", contents)}, options);
}

/// A line for each request: "time operation volume offset length".
inline std::string listing(const Trace& trace) {
  constexpr std::string_view kLetters = "RWFD";
  std::string text;
  for (const Request& r : drain(*trace.cursor())) {
    text += std::to_string(r.time.count()) + ' ' + kLetters[static_cast<int>(r.operation)] + ' ' +
            trace.summary().volumes.at(r.volume).name + ' ' + std::to_string(r.offset) + ' ' +
            std::to_string(r.length) + '\n';
  }
  return text;
}

inline std::string notes_of(const Trace& trace) {
  std::string text;
  for (const std::string& note : trace.summary().notes) text += note + '\n';
  return text;
}

/// The message with which reading fails, or "accepted".
inline std::string refusal(std::string_view contents, const ReadOptions& options = {}) {
  try {
    read_text(contents, options);
  } catch (const TraceError& error) {
    return error.what();
  }
  return "accepted";
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

inline std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

/// Runs a shell command in `folder`, and returns whether it succeeded.
inline bool run_in(const test::ScratchDir& folder, const std::string& command) {
  return std::system(("cd '" + folder.path().string() + "' && " + command).c_str()) == 0;
}

inline std::string csv_of(const Trace& trace) {
  std::ostringstream out;
  write_csv(trace, out);
  return out.str();
}

/// Whether `text` holds each of `parts`.
inline testing::AssertionResult says(const std::string& text,
                                     std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string::npos) {
      return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace peerlane::traces
