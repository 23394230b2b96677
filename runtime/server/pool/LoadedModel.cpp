#include "runtime/server/pool/LoadedModel.h"

#include "runtime/engine/Engine.h"
#include "runtime/server/Http.h"
#include "runtime/server/Job.h"
#include "runtime/server/Limits.h"
#include "runtime/support/Log.h"
#include "runtime/text/Tokenizer.h"

namespace mlxcel::server {

LoadedModel::LoadedModel(const ServedModel &served, const engine::LoadOptions &options)
    : served(served), model(served.located, options), context(model.engine().context()),
      vocabulary(model.engine().vocabulary()) {
  model.engine().executor().finishLoading();
  model.tokenizer().encode(""); // Fails for a model that has no tokenizer.
  model.engine().checkSampler(served.defaults.sampler);
  scheduler = model.makeScheduler({.logsMisses = true});
  note("up to {} replies at once", model.engine().slots());
}

void LoadedModel::stop() {
  const std::lock_guard lock(submitting);
  isStopped = true;
  scheduler->stop();
}

bool LoadedModel::submit(const Job &job,
                         const std::function<engine::Listener(size_t choice)> &listenerOf) {
  const std::lock_guard lock(submitting);
  if (isStopped)
    throw HttpError(503, "the server is stopping");
  if (scheduler->load().waiting + job.choices() > limits::QueuedChoices)
    return false;
  job.submitTo(*scheduler, ++lastGroup, listenerOf);
  return true;
}

} // namespace mlxcel::server
