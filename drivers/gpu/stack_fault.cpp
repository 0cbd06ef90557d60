#include "drivers/gpu/stack_fault.hpp"

#include <fmt/core.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include "drivers/gpu/cpu_thread.hpp"
#include "drivers/gpu/fiber.hpp"
#include "drivers/gpu/pages.hpp"

namespace peerlane::gpu {
namespace {

struct sigaction earlier_fault_action {};

const void* stack_pointer(const ucontext_t& context) {
#ifdef __aarch64__
  return reinterpret_cast<const void*>(context.uc_mcontext.sp);
#else
  return reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RSP]);
#endif
}

std::uint64_t faulting_thread() {
  const Coordinates place =
      current_coordinates == nullptr ? Coordinates{0, 0} : *current_coordinates;
  return place.grid_size.rank(place.block) * place.block_size.count() +
         place.block_size.rank(place.thread);
}

void on_fault(int signal, siginfo_t* details, void* context) {
  Fiber* fiber = Fiber::running();
  if (fiber != nullptr && fiber->overflow_into(details->si_addr)) return;
  if (fiber == nullptr || fiber->on_stack(stack_pointer(*static_cast<ucontext_t*>(context)))) {
    // The instruction runs again, and faults again.
    sigaction(signal, &earlier_fault_action, nullptr);
    return;
  }
  // A signal handler must not allocate.
  std::array<char, 256> text{};
  const auto end = fmt::format_to_n(
      text.data(), text.size(),
      "peerlane: thread {} overflowed its stack; in simulation gpu.stack_size sets it, unless the "
      "kernel recurses without end\n",
      faulting_thread());
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), end.out - text.data());
  _exit(1);
}

class SignalStack {
 public:
  SignalStack() {
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
    memory_ = reserve_pages(kBytes);
    stack = {memory_.get(), 0, kBytes};
    sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() {
    const stack_t none{nullptr, SS_DISABLE, 0};
    if (memory_ != nullptr) sigaltstack(&none, nullptr);
  }

 private:
  static constexpr std::size_t kBytes = 256 * kKiB;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace

void provide_signal_stack() {
  static thread_local const SignalStack stack;
}

void catch_stack_faults() {
  provide_signal_stack();
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_fault_action);
  });
}

}  // namespace peerlane::gpu
