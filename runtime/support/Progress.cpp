#include "runtime/support/Progress.h"

#include "runtime/support/Cancellation.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace mlxcel {

constexpr const char *EraseLine = "\r\x1b[K";

std::string humanTime(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e9)), minutes = (whole + 30) / 60;
  if (whole < 100)
    return fmt::format("{} s", whole);
  return minutes < 60 ? fmt::format("{} min", minutes)
                      : fmt::format("{} h {} min", minutes / 60, minutes % 60);
}

Progress::Progress(uint64_t total, const char *unit)
    : total(total), unit(unit),
      terminal(isatty(STDERR_FILENO) && environmentText("TERM") != "dumb") {}

Progress::Progress(std::string_view label, uint64_t total, const char *unit)
    : Progress(total, unit) {
  note("{} ({})", label, unit ? fmt::format("{} {}", total, unit) : humanBytes(total));
}

Progress::~Progress() {
  if (terminal)
    std::fputs(EraseLine, stderr);
}

void Progress::update(uint64_t done) {
  throwIfCancelled();
  const double seconds = std::chrono::duration<double>(Clock::now() - drawn).count();
  if (!terminal || total == 0 || seconds < 0.1)
    return;
  if (done >= doneWhenDrawn) {
    const double latest = static_cast<double>(done - doneWhenDrawn) / seconds;
    rate = rate == 0 ? latest : 0.9 * rate + 0.1 * latest;
  }
  drawn = Clock::now();
  doneWhenDrawn = done;
  const uint64_t percent = std::min(done, total) * 100 / total;
  std::string amount =
      unit ? fmt::format("{} of {} {}", done, total, unit)
           : fmt::format("{}  {}/s", humanBytes(done), humanBytes(static_cast<uint64_t>(rate)));
  if (!unit && rate > 0 && done < total)
    amount += fmt::format("  {} left", humanTime(static_cast<double>(total - done) / rate));
  const std::string bar = fmt::format("{}[{:<25}] {:3}%  {}", EraseLine,
                                      std::string(percent / 4, '='), percent, amount);
  std::fputs(bar.c_str(), stderr);
}

} // namespace mlxcel
