#include "runtime/plan/Round.h"

#include "runtime/plan/Drafting.h"

#include <algorithm>
#include <bit>

namespace mlxcel {
namespace {

using Turn = kernels::RoundTurn;

/// A graph cannot hold a call to cuBLASLt.
bool callsLibrary(const Plan &plan, const Program &program) {
  return std::ranges::any_of(program.launches, [&](const Launch &launch) {
    return std::ranges::any_of(plan.kernels[launch.kernel].phases,
                               [](const Phase &phase) { return phase.gemm.has_value(); });
  });
}

/// Gives the rows that all the paths may need.
int writeOrders(const Step &step, std::span<const int> drafted, kernels::RoundOrders &orders) {
  int pathRows = 0;
  for (const kernels::Segment &segment : step.segments) {
    const std::span rows = std::span(step.rows).subspan(segment.firstRow, segment.rows);
    const int longest = std::ranges::max(rows, {}, &Row::position).position + 1 - segment.position;
    orders.sequence[orders.sequences] = {segment.firstRow, segment.rows, pathRows, longest,
                                         drafted[orders.sequences]};
    ++orders.sequences;
    pathRows += longest;
  }
  std::ranges::copy(step.rows, orders.rows);
  return pathRows;
}

} // namespace

std::optional<Round> planRound(const Plan &plan, const Step &step, std::span<const int> drafted,
                               DraftOrder order) {
  const Program *model = plan.find(Entry::Kind::Generate, Mode::Decode, step.size());
  const Program *steer = plan.find(Entry::Kind::Steer, Mode::Move);
  if (!model || !steer || step.size() > kernels::MaxStepRows)
    return {};
  Round round{{{model, model->rows}}, {.depth = order.depth}};
  // Each shape of round has a graph to build. So the shape follows the order and the step's width,
  // and only where it must the step's own trees.
  const int sequences = int(step.segments.size());
  const int pathRows = std::max(writeOrders(step, drafted, round.orders),
                                std::min(model->rows, sequences * (order.depth + 1)));

  bool isPossible = true;
  const auto add = [&](Turn::Kind turn, int link, Entry::Kind entry, Mode mode, int rows) {
    const Program *program = plan.find(entry, mode, rows);
    isPossible = isPossible && program && !callsLibrary(plan, *program);
    rows = program && mode == Mode::Decode ? program->rows : int(std::bit_ceil<unsigned>(rows));
    isPossible = isPossible && rows <= program->rows;
    round.stages.insert(round.stages.end(), {{steer, rows, turn, link}, {program, rows}});
  };
  if (order.mayBranch || std::ranges::any_of(step.rows, &Row::bypassed))
    add(Turn::Settle, 0, Entry::Kind::Settle, Mode::Move, sequences);
  const auto style = DraftStyle(plan.properties.at(DraftStyleProperty));
  if (style == DraftStyle::Block) {
    add(Turn::Path, 0, Entry::Kind::DraftContext, Mode::Prefill, pathRows);
    add(Turn::Block, 0, order.entry, Mode::Decode, sequences * (order.depth + 1));
  } else {
    for (int link = 0; link < order.depth; ++link)
      if (link == 0 && style == DraftStyle::Chained)
        add(Turn::Path, 0, order.entry, Mode::Decode, pathRows);
      else
        add(Turn::Link, link, order.entry, Mode::Decode, sequences);
  }
  round.stages.push_back(
      {steer, int(std::bit_ceil<unsigned>(sequences)), Turn::Report, order.depth});
  return isPossible ? std::optional(round) : std::nullopt;
}

} // namespace mlxcel
