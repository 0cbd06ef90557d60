// Verilator's run time, compiled once for all blocks, with what it prints passed through us.

#include <cstdarg>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

namespace peerlane::rtl {
namespace {

thread_local std::string failure;

/// Keeps why a block stopped. The rest goes to standard error, as the result may have the output.
[[gnu::format(printf, 1, 2)]] void print(const char* format, ...) {
  char* text = nullptr;
  std::va_list arguments;
  va_start(arguments, format);
  const int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) return;
  const std::string_view line(text, length);
  const auto has = [&](const char* words) { return line.find(words) != std::string_view::npos; };
  if (has("Assertion failed") || has("Verilog $stop") || has("Verilog $finish")) {
    if (failure.empty()) failure = line.substr(0, line.find_last_not_of('\n') + 1);
  } else {
    std::fputs(text, stderr);
  }
  std::free(text);
}

}  // namespace

std::string take_last_words() {
  return std::exchange(failure, {});
}

}  // namespace peerlane::rtl

#define VL_PRINTF ::peerlane::rtl::print

#include <verilated.cpp>
#include <verilated_threads.cpp>
