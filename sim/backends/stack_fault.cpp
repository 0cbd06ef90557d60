#include "sim/backends/stack_fault.hpp"

#include <fmt/core.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include "models/gpu/thread.hpp"

namespace peerlane::sim {
namespace {

struct sigaction earlier_fault_action {};

std::uintptr_t stack_pointer(const ucontext_t& context) {
#ifdef __aarch64__
  return context.uc_mcontext.sp;
#else
  return context.uc_mcontext.gregs[REG_RSP];
#endif
}

void on_fault(int signal, siginfo_t* /*details*/, void* context) {
  const models::Thread* thread = models::current_thread;
  const auto* top =
      reinterpret_cast<const void*>(stack_pointer(*static_cast<ucontext_t*>(context)));
  if (thread == nullptr || thread->fiber.on_stack(top)) {
    // The instruction runs again, and faults again.
    sigaction(signal, &earlier_fault_action, nullptr);
    return;
  }
  // A signal handler must not allocate.
  std::array<char, 256> text{};
  const auto end = fmt::format_to_n(
      text.data(), text.size(),
      "peerlane: thread {} overflowed its stack; gpu.stack_size sets it, unless the kernel "
      "recurses without end\n",
      thread->index());
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), end.out - text.data());
  _exit(1);
}

}  // namespace

void report_stack_faults() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
    static thread_local std::vector<std::byte> spare(256 * kKiB);
    stack = {spare.data(), 0, spare.size()};
    sigaltstack(&stack, nullptr);
  }
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_fault_action);
  });
}

}  // namespace peerlane::sim
