#include "runtime/engine/Generation.h"

#include "runtime/text/Tokenizer.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::engine {
namespace {

Request checked(Request request, const Engine &engine) {
  const std::vector<int32_t> &prompt = request.prompt.tokens;
  if (prompt.empty())
    fail("the prompt is empty");
  if (prompt.size() > size_t(engine.context()))
    throw PromptTooLong(prompt.size(), engine.context());
  engine.checkTokens(prompt);
  engine.checkTokens(request.stopTokens);
  if (ReplyFilter::isNeeded(request) && !engine.takesFilters())
    fail("a bundle of mlxcel 0.1.0 takes no grammar, reasoning budget or min_tokens: compile it "
         "again");
  engine.checkSampler(request.sampler);
  if (request.maxTokens < 0)
    fail("max_tokens: expected 0 or more, found {}", request.maxTokens);
  if (request.scoreFrom && *request.scoreFrom < 1)
    fail("the first token has no log-probability");
  if (!std::ranges::is_sorted(request.prompt.boundaries))
    fail("the prompt's message boundaries are out of order");
  return request;
}

std::vector<int32_t> endingsOf(const Request &request, const text::Tokenizer &tokenizer) {
  std::vector<int32_t> endings = request.stopTokens;
  if (!request.ignoreEos || request.grammar)
    endings.insert(endings.end(), tokenizer.eosIds().begin(), tokenizer.eosIds().end());
  std::ranges::sort(endings);
  return endings;
}

} // namespace

Generation::Generation(Request wanted, Listener listener, const Engine &engine,
                       const text::Tokenizer &tokenizer)
    : request(checked(std::move(wanted), engine)), prefillPlan(engine.planPrefill(request.prompt)),
      listener(std::move(listener)), endings(endingsOf(request, tokenizer)),
      ownEndings(tokenizer.eosIds()), stream(tokenizer, request.stops), all(request.prompt.tokens),
      mostTokens(std::min(request.maxTokens, engine.context() - int(all.size()))) {
  result.promptTokens = int(all.size());
  if (ReplyFilter::isNeeded(request))
    filter.emplace(request, endings, engine.vocabulary());
}

void Generation::start(Sequence opened, int cachedTokens) {
  slot = opened;
  result.cachedTokens = cachedTokens;
}

void Generation::scorePrompt(int position, std::span<const float> logits) {
  promptScores.push_back(logprobsOf(logits, all[position + 1], request.topLogprobs));
  if (std::isnan(promptScores.back().logprob))
    end(FinishReason::Error, BrokenLogits(position).what());
}

void Generation::finishPrefill() {
  if (request.scoreFrom && listener.onPromptScored)
    listener.onPromptScored(promptScores);
  if (tokensLeft() == 0) {
    result.promptSeconds = clock.lap();
    end(FinishReason::Length);
  }
}

bool Generation::endsReply(int32_t token) const {
  return std::ranges::binary_search(endings, token);
}

/// The one place that decides whether a token ends a reply.
std::optional<FinishReason> Generation::finishAfter(int32_t token) const {
  if (endsReply(token) || stream.stopped())
    return FinishReason::Stop;
  if (tokensLeft() == 0)
    return FinishReason::Length;
  return {};
}

void Generation::accept(int32_t token, const TokenLogprobs &logprobs) {
  if (token == kernels::InvalidToken) {
    const int position = int(all.size()) - 1;
    const std::string stuck = filter ? filter->failureAt(position) : "";
    return end(FinishReason::Error, stuck.empty() ? BrokenLogits(position).what() : stuck);
  }
  (hasReplied() ? result.decodeSeconds : result.promptSeconds) += clock.lap();
  all.push_back(token);
  result.tokens.push_back(token);

  TokenEvent event{token, endsReply(token) ? "" : stream.push(token)};
  if (request.logprobs)
    event.logprobs = logprobs;
  if (const auto reason = finishAfter(token)) {
    event.text += stream.finish();
    result.stopString = stream.stopString();
    result.isWhole = endsReply(token) && std::ranges::binary_search(ownEndings, token) &&
                     result.stopString.empty();
    end(*reason);
  }
  result.text += event.text;
  if (listener.onToken)
    listener.onToken(event);
}

void Generation::countRound(int proposed, int accepted, double seconds) {
  if (listener.onRound)
    listener.onRound(seconds);
  result.draftsProposed += proposed;
  result.draftsAccepted += accepted;
}

void Generation::pollCancellation() {
  if (listener.isCancelled && listener.isCancelled())
    end(FinishReason::Cancelled);
}

void Generation::end(FinishReason reason, std::string error) {
  if (std::exchange(done, true))
    return;
  result.reason = reason;
  result.error = std::move(error);
}

void Generation::report() {
  if (listener.onFinish)
    listener.onFinish(result);
}

} // namespace mlxcel::engine
