#include "drivers/fs/cached_file.hpp"
#include "drivers/fs/service.hpp"
#include "drivers/gpu/kernel.hpp"
#include "sim/fs/script.hpp"

namespace peerlane::sim {
inline namespace PEERLANE_BUILD {

/// Writes the pattern, or compares with it. Returns whether the data was found different.
PEERLANE_OUTLINED bool apply_pattern(const FileStep& step, std::byte* data, std::uint64_t bytes) {
  const gpu::Unmetered unmetered;
  const bool fills = step.call == fs::Call::write;
  std::uint64_t difference = 0;
  std::uint64_t at = 0;
  if ((step.offset | reinterpret_cast<std::uintptr_t>(data)) % 8 == 0) {
    for (; at + 8 <= bytes; at += 8) {
      auto& word = *reinterpret_cast<std::uint64_t*>(data + at);
      if (fills) word = file_word(step.slot, step.offset + at);
      difference |= word ^ file_word(step.slot, step.offset + at);
    }
  }
  for (; at < bytes; ++at) {
    const std::uint64_t offset = step.offset + at;
    const auto wanted =
        static_cast<std::byte>(file_word(step.slot, align_down(offset, 8)) >> offset % 8 * 8);
    if (fills) data[at] = wanted;
    difference |= static_cast<std::uint64_t>(data[at] ^ wanted);
  }
  return difference != 0;
}

PEERLANE_OUTLINED fs::Reply use_cache(const cache::Layout& layout, fs::Client& client,
                                      const FileStep& step, fs::File file) {
  if (step.call == fs::Call::sync) {
    const bool flushed = fs::open_cache(layout, client, file, step.data).flush().ok();
    return {flushed ? fs::Error::none : fs::Error::io};
  }
  const auto array = fs::open_array<std::uint64_t>(layout, client, file, step.data);
  const bool adds = step.call == fs::Call::write;
  fs::Reply reply;
  for (std::uint64_t i = step.offset; i < step.offset + step.length; ++i) {
    const cache::Pin line = array.pin(i, adds ? cache::Access::write : cache::Access::read);
    if (!line) return {fs::Error::io};
    std::uint64_t& element = array.element(line, i);
    reply.size += adds ? fs::add(element, 1) : element;
    reply.count += sizeof(element);
  }
  return reply;
}

PEERLANE_OUTLINED void run_steps(const ScriptArguments& script) {
  const std::uint32_t index = fs::client_index(script.handle);
  fs::Client client(script.handle, index);
  const Nanoseconds began = gpu::now();
  for (std::uint64_t i = script.firsts[index]; i < script.firsts[index + 1]; ++i) {
    const FileStep& step = script.steps[i];
    const Nanoseconds due = greater(began + step.earliest, gpu::now() + step.think);
    {
      const gpu::Unmetered unmetered;
      if (gpu::load(*script.stop, gpu::Order::relaxed, gpu::Scope::system) != 0) break;
    }
    if (due > gpu::now())
      gpu::wait(gpu::differs(*script.stop, 0, gpu::Scope::system), {nullptr, due});
    std::byte* data = script.arena + step.data;
    const bool patterned = step.way == FileStep::Way::patterned;
    if (patterned && step.call == fs::Call::write) apply_pattern(step, data, step.length);
    StepOutcome& outcome = script.outcomes[i];
    outcome.start = gpu::now();
    outcome.reply = step.way == FileStep::Way::cached
                        ? use_cache(script.cache, client, step, script.files[step.slot])
                        : perform(client, step, script.text, script.files[step.slot], data);
    outcome.end = gpu::now();
    outcome.mismatch = patterned && step.call != fs::Call::write && outcome.reply &&
                       apply_pattern(step, data, outcome.reply.count);
  }
  client.leave();
}

// The bounds keep the registers few enough for the whole grid to be resident.
__global__ void __launch_bounds__(32, 16) script_kernel(const ScriptArguments script) {
  if (!fs::serve(script.handle)) run_steps(script);
}

}  // namespace PEERLANE_BUILD
}  // namespace peerlane::sim

PEERLANE_EXPORT_KERNEL(peerlane::sim::ScriptArguments, peerlane::sim::script_kernel)
