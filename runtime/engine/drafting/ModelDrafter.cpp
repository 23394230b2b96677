#include "runtime/engine/drafting/ModelDrafter.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

using kernels::LogprobReport;
using kernels::Proposal;

/// The runners-up are those of the likeliest that the draw's noise favours.
Proposal proposalOf(const TokenLogprobs &drawn, const Sampler &sampler, int position) {
  const auto scoreOf = [&](const TokenLogprob &each) {
    return sampler.temperature > 0 ? each.logprob / sampler.temperature +
                                         kernels::gumbel(sampler.seed, position, each.token)
                                   : each.logprob;
  };
  std::vector<TokenLogprob> others = drawn.top;
  std::erase_if(others, [&](const TokenLogprob &each) { return each.token == drawn.token; });
  std::ranges::sort(others, std::greater(), scoreOf);
  others.insert(others.begin(), drawn);
  Proposal proposal = onlyProposal(drawn.token);
  for (int rank = 0; rank < std::min(Proposal::Count, int(others.size())); ++rank) {
    proposal.tokens[rank] = float(others[rank].token);
    proposal.scores[rank] = scoreOf(others[rank]);
  }
  return proposal;
}

} // namespace

ModelDrafter::ModelDrafter(std::unique_ptr<Engine> small)
    : engine(std::move(small)), sequence(engine->open()) {}

/// Leaves the small model lacking at most `spareRows` of `tokens`.
void ModelDrafter::catchUp(std::span<const int32_t> tokens, int spareRows) {
  const std::vector<int32_t> &held = engine->transcript(sequence).tokens;
  const int shared = int(std::ranges::mismatch(held, tokens).in1 - held.begin());
  engine->rewind(sequence, engine->cursor(sequence).canRewind(engine->plan(), shared) ? shared : 0);
  while (int(tokens.size()) - engine->length(sequence) > spareRows) {
    const int first = engine->length(sequence);
    const int rows = std::min(engine->mostRows(Mode::Prefill), int(tokens.size()) - first);
    engine->prefill(sequence, {first, tokens.subspan(first, rows)});
  }
}

Proposals ModelDrafter::decode(const DraftRequest &request) {
  const auto &[context, count, mayBranch] = request;
  // Vocabularies may be padded to different sizes.
  if (count == 0 || std::ranges::max(context.tokens) >= engine->vocabulary())
    return {};
  const int stepRows =
      std::min(engine->mostRows(Mode::Decode), engine->plan().contract.sequenceRows);
  catchUp(context.tokens.first(context.tokens.size() - 1), stepRows - count);
  Sampler sampler = context.request ? context.request->sampler : Sampler();
  std::erase_if(sampler.logitBias,
                [&](const auto &bias) { return bias.first >= engine->vocabulary(); });
  engine->setSampler(sequence, sampler,
                     context.request ? int(context.request->prompt.tokens.size()) : 0);

  const int start = engine->length(sequence);
  std::vector<int32_t> rows(context.tokens.begin() + start, context.tokens.end());
  Proposals proposals;
  while (std::ssize(proposals) < count) {
    // Such state goes back within one step only, so each step runs all the drafts again.
    if (engine->plan().rewindsOneStepOnly)
      engine->rewind(sequence, start);
    StepInput input{sequence, std::span(rows).subspan(engine->length(sequence) - start)};
    input.knownRows = int(input.tokens.size()) - 1;
    input.topLogprobs = mayBranch ? std::optional(LogprobReport::MostLikeliest) : std::nullopt;
    rows.push_back(engine->step({&input, 1}).back());
    if (rows.back() == kernels::InvalidToken)
      break;
    proposals.push_back(mayBranch ? proposalOf(engine->logprobs(input.knownRows), sampler,
                                               engine->length(sequence) - 1)
                                  : onlyProposal(rows.back()));
  }
  return proposals;
}

std::vector<Guess> ModelDrafter::propose(std::span<const DraftRequest> requests) {
  std::vector<Guess> guesses;
  for (const DraftRequest &request : requests)
    guesses.push_back(Guess::of(decode(request), Guess::Branches::Leaves));
  return guesses;
}

} // namespace mlxcel::engine
