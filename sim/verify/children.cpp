#include "sim/verify/children.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "drivers/errors.hpp"
#include "sim/backends/run_options.hpp"

namespace peerlane::sim {
namespace {

[[noreturn]] void be_child(int pipe, const std::function<void(const Tell&)>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const Tell tell = [pipe](const std::string& key, const std::string& text) {
    const std::string line = key + '\0' + text + '\0';
    for (std::size_t done = 0; done < line.size();) {
      const ssize_t written = write(pipe, line.data() + done, line.size() - done);
      if (written < 0 && errno != EINTR) _exit(1);
      done += std::max<ssize_t>(written, 0);
    }
  };
  try {
    work(tell);
  } catch (const InputError& error) {
    tell("bad input", error.what());
  } catch (const Interrupted&) {
    tell("interrupted", "");
  } catch (const std::exception& error) {
    tell("exception", error.what());
  }
  _exit(0);
}

ChildReport report_of(const std::string& output, int status) {
  ChildReport report;
  if (WIFSIGNALED(status))
    report.crash = fmt::format("the signal \"{}\"", strsignal(WTERMSIG(status)));
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
    report.crash = fmt::format("exit code {}", WEXITSTATUS(status));
  for (std::size_t at = 0; at < output.size();) {
    const std::string key = &output[at];
    const std::string text = &output[std::min(at + key.size() + 1, output.size())];
    at += key.size() + text.size() + 2;
    if (key == "bad input") throw InputError(text);
    if (key == "interrupted") throw Interrupted();
    if (key == "exception") report.crash = fmt::format("the exception \"{}\"", text);
    report.messages.emplace_back(key, text);
  }
  return report;
}

}  // namespace

std::vector<ChildReport> in_children(unsigned count, const std::function<void(const Tell&)>& work,
                                     const std::function<void()>& tick) {
  std::vector<pid_t> children;
  std::vector<pollfd> pipes;
  std::fflush(nullptr);
  for (unsigned i = 0; i < count; ++i) {
    std::array<int, 2> ends{};
    const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) throw std::system_error(errno, std::generic_category(), "starting a process");
    if (child == 0) be_child(ends[1], work);
    close(ends[1]);
    children.push_back(child);
    pipes.push_back({ends[0], POLLIN});
  }
  std::vector<std::string> outputs(count);
  for (unsigned open = count; open != 0;) {
    if (tick) tick();
    for (unsigned i = 0; interrupt_requested && i < count; ++i) kill(children[i], SIGKILL);
    if (poll(pipes.data(), count, 100) <= 0) continue;
    for (unsigned i = 0; i < count; ++i) {
      if (pipes[i].revents == 0) continue;
      std::array<char, 16384> buffer;
      const ssize_t got = read(pipes[i].fd, buffer.data(), buffer.size());
      outputs[i].append(buffer.data(), std::max<ssize_t>(got, 0));
      if (got > 0 || (got < 0 && errno == EINTR)) continue;
      close(std::exchange(pipes[i].fd, -1));
      --open;
    }
  }
  std::vector<int> statuses(count);
  for (unsigned i = 0; i < count; ++i) {
    while (waitpid(children[i], &statuses[i], 0) < 0 && errno == EINTR) {
    }
  }
  if (interrupt_requested) throw Interrupted();
  std::vector<ChildReport> reports;
  for (unsigned i = 0; i < count; ++i) reports.push_back(report_of(outputs[i], statuses[i]));
  return reports;
}

}  // namespace peerlane::sim
