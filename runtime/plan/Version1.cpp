// The format has no names: a struct is its fields in order, and a container is a count and then its
// elements. What later plans say with types is recovered here from names.
#include "runtime/plan/Version1.h"

#include "runtime/plan/Drafting.h"
#include "runtime/plan/Names.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <cstring>

namespace mlxcel {
namespace {

constexpr Contract Version1{.argumentBytes = 360,
                            .weightLayout = 1,
                            .sequenceRows = 8,
                            .sampledStride = 8,
                            .mailboxWordsPerRow = 1 << 19};

class Reader {
public:
  explicit Reader(std::string_view bytes) : rest(bytes) {}

  StoredPlan readAll() {
    StoredPlan stored;
    PlanOrigin &origin = stored.origin;
    CompileOptions &options = origin.options;
    Plan &plan = stored.plan;
    fields(options.target, options.fuse, options.decodeRows, options.drafter,
           options.cpuExpertLayers, origin.fingerprints, origin.hostIsa, origin.cudaLibrary);
    fields(plan.target, plan.buffers, plan.modules, plan.functions, plan.kernels, plan.programs,
           plan.scratchBytes, plan.properties, plan.rewindsOneStepOnly, plan.ringSlack);
    if (!rest.empty())
      fail("it is damaged: {} bytes are left over", rest.size());
    return stored;
  }

private:
  void fields(auto &...values) { (get(values), ...); }

  std::string_view take(uint64_t bytes) {
    if (bytes > rest.size())
      fail("it is damaged: it ends too early");
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  }

  /// Seven bits a byte, the low ones first. A byte's top bit says that more follow.
  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t digit = uint8_t(take(1)[0]);
      value |= (digit & 0x7F) << shift;
      if (digit < 0x80)
        return value;
    }
    fail("it is damaged: a number is too long");
  }

  template <typename Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void get(Number &value) {
    value = Number(number());
  }
  void get(float &value) { std::memcpy(&value, take(sizeof value).data(), sizeof value); }
  void get(std::string &text) { text = take(number()); }

  // Containers grow as their elements arrive, so a false count cannot exhaust memory.
  template <typename Element>
  void get(std::vector<Element> &values) {
    for (uint64_t left = number(); left; --left)
      get(values.emplace_back());
  }
  void get(std::map<std::string, int64_t> &values) {
    for (uint64_t left = number(); left; --left) {
      std::string key;
      get(key);
      get(values[key]);
    }
  }

  void get(Target &t) {
    fields(t.name, t.isa, t.prefillRows, t.fuseRouting, t.multiprocessors,
           t.threadsPerMultiprocessor, t.sharedBytesPerBlock, t.sharedBytesPerMultiprocessor,
           t.l2Bytes, t.dependentLaunch, t.sharesHostMemory);
  }
  void get(Format &f) { fields(f.encoding, f.bits, f.group, f.scales); }
  void get(TensorSlice &s) {
    fields(s.checkpoint, s.tensor, s.format, s.experts, s.firstRow, s.rows, s.columns);
  }
  void get(Module &m) { fields(m.name, m.onHost, m.source, m.binary); }
  void get(Extent &e) { fields(e.base, e.divisor, e.multiplier, e.extra); }
  void get(Function &f) {
    fields(f.name, f.module, f.grid[0], f.grid[1], f.grid[2], f.threads, f.sharedBytes, f.registers,
           f.spillBytes, f.staticSharedBytes);
  }
  void get(Gemm &g) {
    fields(g.weightOperand, g.weightOffset, g.inputOffset, g.resultOffset, g.rows, g.columns,
           g.weightPitch, g.inputPitch, g.resultPitch);
  }
  void get(Kernel &k) {
    fields(k.name, k.kind, k.category, k.key, k.tiles, k.candidates, k.phases, k.onHost, k.bytes,
           k.bytesPerPosition, k.window);
  }
  void get(Operand &o) { fields(o.buffer, o.offset); }
  void get(Launch &l) { fields(l.kernel, l.operands); }

  void get(Phase &phase) {
    get(phase.function);
    if (number())
      get(phase.gemm.emplace());
  }

  void get(std::vector<Program> &programs) {
    for (uint64_t left = number(); left; --left) {
      std::string entry;
      Program program;
      fields(entry, program.mode, program.rows, program.launches);
      if (const auto kind = entryKindNamed(entry))
        programs.emplace_back(std::move(program)).entry = *kind;
    }
  }

  /// Its kernels know no pages: each slot has a whole context of its own.
  void get(Buffer &b) {
    uint64_t bytesPerBlock = 0;
    fields(b.kind, b.name, b.slice, b.values, b.multiplied, b.onHost, b.bytes, bytesPerBlock,
           b.rowBytes);
    if (b.kind != Buffer::Kind::State)
      return;
    b.state = {.kind = bytesPerBlock ? StateLayout::Kind::Flat : StateLayout::Kind::PerSlot,
               .bytes = bytesPerBlock + std::exchange(b.bytes, 0)};
    b.role = b.name == SamplerSettingsBuffer ? Buffer::Role::SamplerSettings
             : b.name == SamplerTokensBuffer ? Buffer::Role::Tokens
                                             : Buffer::Role::Model;
  }

  std::string_view rest;
};

/// The other phases' functions have a suffix, and a library call counts as "NAME_gemm".
int mainPhaseOf(const Plan &plan, const Kernel &kernel) {
  const auto nameLength = [&](const Phase &phase) {
    return phase.gemm ? (kernel.name + "_gemm").size()
                      : plan.functions.at(phase.function).name.size();
  };
  return int(std::ranges::min_element(kernel.phases, {}, nameLength) - kernel.phases.begin());
}

Launch::Action actionOf(const Plan &plan, const Kernel &kernel) {
  if (kernel.kind == "send")
    return Launch::Send();
  if (kernel.kind == "receive")
    return Launch::Receive();
  if (kernel.kind == "fetch")
    return Launch::Fetch{plan.functions.at(kernel.phases.at(0).function).grid[1].base};
  return Launch::Run();
}

void addEntries(Plan &plan) {
  const auto ports = [&](std::initializer_list<const char *> names) {
    std::vector<Entry::Port> found;
    for (const char *name : names)
      if (const int buffer = plan.findBuffer(name); buffer >= 0)
        found.push_back({portRoleNamed(name), buffer});
    return found;
  };
  using enum Entry::Kind;
  plan.entries = {{Generate, {}, ports({LogitsBuffer, HiddenBuffer})}};
  if (plan.find(DraftContext, Mode::Prefill))
    plan.entries.push_back({DraftContext, ports({DraftInputBuffer})});
  if (plan.find(Draft, Mode::Decode))
    plan.entries.push_back(
        {Draft, ports({DraftInputBuffer}), ports({LogitsBuffer, DraftOutputBuffer})});
}

} // namespace

StoredPlan readVersion1Plan(std::string_view fields) try {
  StoredPlan stored = Reader(fields).readAll();
  Plan &plan = stored.plan;
  plan.contract = Version1;
  for (Kernel &kernel : plan.kernels)
    kernel.mainPhase = mainPhaseOf(plan, kernel);
  for (Program &program : plan.programs)
    for (Launch &launch : program.launches)
      launch.action = actionOf(plan, plan.kernels.at(launch.kernel));
  addEntries(plan);
  plan.addEngineBuffers();
  return stored;
} catch (const std::out_of_range &) {
  fail("it is damaged: an index is not valid");
}

} // namespace mlxcel
