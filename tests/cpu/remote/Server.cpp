// Serves this process's CPU to a `RemoteDevice`, over the socket that is its standard input.
#include "runtime/bundle/PlanFile.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/support/Log.h"
#include "tests/cpu/remote/Channel.h"

#include <deque>

using namespace mlxcel;
using namespace mlxcel::remote;

namespace {

constexpr Channel Client{0};

Step receiveStep() {
  Step step{Client.receive<decltype(step.segments)>(), Client.receive<decltype(step.rows)>(),
            Client.receive<decltype(step.ropePositions)>(), Client.receive<decltype(step.draws)>()};
  for (auto left = Client.receive<size_t>(); left > 0; --left)
    step.tokenMasks.push_back(Client.receive<std::vector<uint32_t>>());
  return step;
}

struct Loaded {
  Plan plan;
  std::deque<Checkpoint> files;
  std::vector<const Checkpoint *> checkpoints;
  std::unique_ptr<Executor> executor;

  void load(Device &device) {
    plan = parsePlan(Client.receive<std::string>()).plan;
    const auto capacity = Client.receive<Capacity>();
    for (int left = Client.receive<int>(); left > 0; --left)
      checkpoints.push_back(&files.emplace_back(Client.receive<std::string>()));
    for (Module &module : plan.modules)
      module.binary = Client.receive<std::string>();
    executor = device.load(plan, checkpoints, capacity);
  }

  void serve(Call call) const {
    if (call == Call::Collect)
      return Client.send(executor->collect());
    if (call == Call::Submit || call == Call::SubmitAdvanced) {
      const Program &program = plan.programs.at(Client.receive<int>());
      return call == Call::Submit ? executor->submit(program, receiveStep())
                                  : executor->submitAdvanced(program);
    }
    if (call == Call::Commit) {
      const int buffer = Client.receive<int>();
      return Client.send(executor->commit(buffer, Client.receive<uint64_t>()));
    }
    const auto range = Client.receive<BufferRange>();
    if (call == Call::Write)
      return executor->write(range, Client.receive<std::vector<std::byte>>());
    if (call == Call::Copy) {
      const auto from = Client.receive<BufferRange>();
      return executor->copy(range, from, Client.receive<uint64_t>());
    }
    std::vector<std::byte> bytes(Client.receive<uint64_t>());
    executor->read(range, bytes);
    Client.send(bytes);
  }
};

} // namespace

int main() try {
  const std::unique_ptr<Device> device = openCpuDevice();
  std::map<int, Loaded> loaded;
  for (char next = 0; recv(Client.socket, &next, 1, MSG_PEEK) == 1;) {
    const auto call = Client.receive<Call>();
    const int id = Client.receive<int>();
    if (call == Call::Describe)
      Client.send(device->target().isa);
    else if (call == Call::Load)
      loaded[id].load(*device);
    else if (call == Call::Unload)
      loaded.erase(id);
    else
      loaded.at(id).serve(call);
  }
} catch (const std::exception &error) {
  note("device-server: {}", error.what());
  return 1;
}
