#include "tests/cpu/remote/RemoteDevice.h"

#include "runtime/bundle/PlanFile.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "tests/cpu/remote/Channel.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

namespace mlxcel::remote {
namespace {

[[noreturn]] void notForwarded() { fail("a remote device only loads and runs plans"); }

class RemoteExecutor final : public Executor {
public:
  RemoteExecutor(Channel channel, const Plan &plan, int id)
      : channel(channel), plan(plan), id(id) {}
  ~RemoteExecutor() override { channel.send(Call::Unload, id); }

  void submit(const Program &program, const Step &step) override {
    channel.send(Call::Submit, id, int(&program - plan.programs.data()), step.segments, step.rows,
                 step.ropePositions, step.draws, step.tokenMasks.size());
    for (const std::vector<uint32_t> &mask : step.tokenMasks)
      channel.send(mask);
  }
  void submitAdvanced(const Program &program) override {
    channel.send(Call::SubmitAdvanced, id, int(&program - plan.programs.data()));
  }
  bool giveMasks(std::span<const TokenMask>) override { notForwarded(); }
  std::vector<int> collect() override {
    channel.send(Call::Collect, id);
    return channel.receive<std::vector<int>>();
  }
  bool isAsynchronous() const override { return true; }
  void finish() override { read({plan.findBuffer("arena")}, {}); }

  bool commit(int buffer, uint64_t bytes) override {
    channel.send(Call::Commit, id, buffer, bytes);
    return channel.receive<bool>();
  }
  void write(BufferRange to, std::span<const std::byte> bytes) override {
    channel.send(Call::Write, id, to, bytes);
  }
  void read(BufferRange from, std::span<std::byte> bytes) override {
    channel.send(Call::Read, id, from, uint64_t{bytes.size()});
    std::ranges::copy(channel.receive<std::vector<std::byte>>(), bytes.begin());
  }
  void copy(BufferRange to, BufferRange from, uint64_t bytes) override {
    channel.send(Call::Copy, id, to, from, bytes);
  }

  std::vector<std::vector<TimedPhase>> profile(const Program &,
                                               const std::function<void()> &) override {
    notForwarded();
  }

private:
  Channel channel;
  const Plan &plan;
  int id;
};

class RemoteDevice final : public Device {
public:
  explicit RemoteDevice(const std::string &command) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0)
      server = fork();
    if (server < 0)
      fail("cannot start {}", command);
    if (server == 0) {
      dup2(ends[1], STDIN_FILENO);
      execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
      _exit(127);
    }
    close(ends[1]);
    channel.socket = ends[0];
    channel.send(Call::Describe, 0);
    isa = channel.receive<std::string>();
  }

  ~RemoteDevice() override {
    close(channel.socket);
    waitpid(server, nullptr, 0);
  }

  Target target() const override { return {.isa = isa}; }
  std::string description() const override { return fmt::format("a remote CPU ({})", isa); }
  uint64_t availableBytes() const override { notForwarded(); }
  uint64_t requiredBytes(const Plan &, Capacity) const override { notForwarded(); }
  double measureReadBytesPerSecond() override { notForwarded(); }
  double measureFloatProductsPerSecond() override { notForwarded(); }
  std::map<std::string, uint64_t> driverCalls() const override { return {}; }

  std::unique_ptr<Executor> load(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                                 Capacity capacity) override {
    const PlanOrigin origin = originOf(checkpoints, {plan.target});
    channel.send(Call::Load, ++loaded, serializePlan({origin, plan}), capacity,
                 int(checkpoints.size()));
    for (const Checkpoint *checkpoint : checkpoints)
      channel.send(checkpoint->path().string());
    for (const Module &module : plan.modules)
      channel.send(module.binary);
    return std::make_unique<RemoteExecutor>(channel, plan, loaded);
  }

private:
  pid_t server = -1;
  Channel channel;
  std::string isa;
  int loaded = 0;
};

} // namespace

std::unique_ptr<Device> openRemoteDevice(const std::string &command) {
  return std::make_unique<RemoteDevice>(command);
}

} // namespace mlxcel::remote
