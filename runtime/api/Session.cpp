#include "runtime/api/Session.h"

#include "runtime/engine/Engine.h"
#include "runtime/engine/FromSettings.h"
#include "runtime/support/Cancellation.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

namespace mlxcel::api {
namespace {

constexpr const char *ClosedMessage = "the model is closed";

Flags acceptedFlags() {
  Flags flags{optionWithKey("parallel"), optionWithKey("cache_ram")};
  using enum OptionGroup;
  for (const OptionGroup group : {Model, Sampler, Template, Draft})
    std::ranges::copy(optionsOf(group), std::back_inserter(flags));
  for (const char *key : {"json", "rank", "follow"}) // Only a program has a use for these.
    flags.erase(std::ranges::find(flags, key, &Option::key));
  return flags;
}

const Option &flagWithKey(const Flags &flags, const std::string &key) {
  std::vector<std::string> keys;
  for (const Option &flag : flags)
    if (keys.emplace_back(flag.key()) == key)
      return flag;
  const std::vector<std::string_view> words(keys.begin(), keys.end());
  const std::string_view nearest = nearestWord(key, words);
  fail("unknown setting '{}'{}", printable(key),
       nearest.empty() ? "" : fmt::format("; the nearest is '{}'", nearest));
}

Settings readSettings(std::string_view text) {
  const Json given = parseJson(text, "the settings");
  if (!jsonMember(given, "model").is_string() || given["model"].get<std::string_view>().empty())
    fail("the settings must name a 'model'");
  const Flags flags = acceptedFlags();
  RunSettings values;
  for (const auto &[key, value] : given.get_ref<const Json::object_t &>()) {
    const bool isList = flagWithKey(flags, key).type == Option::Texts && value.is_array();
    for (const Json &item : isList ? value : Json::array({value}))
      if (!item.is_null())
        values[key].push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  Settings settings(flags, {});
  settings.addDefaults(values, "the settings");
  return settings;
}

engine::Model load(Settings &settings) {
  const LocatedModel located = locateWithDefaults(settings);
  Json trial = Json::object();
  addTemplateDefaults(trial, settings); // A mistake in them shows now, not in each call.
  return engine::Model(located, servingOptions(settings));
}

} // namespace

Loaded::Loaded(std::string_view settings)
    : settings(readSettings(settings)), model(load(this->settings)),
      defaults(requestDefaults(this->settings, model.checkpoint())),
      scheduler(model.makeScheduler()) {
  model.engine().checkSampler(defaults.sampler);
  model.engine().executor().finishLoading();
}

Session::Session(std::string settings)
    : thread([this, settings = std::move(settings)](std::stop_token closing) {
        threadCancellation = std::move(closing);
        run(settings);
      }) {}

void Session::run(const std::string &settings) try {
  Loaded model(settings);
  serve(model);
} catch (const Cancelled &) {
  refuseFromNow(ClosedMessage);
} catch (const std::exception &error) {
  refuseFromNow(error.what());
}

void Session::serve(Loaded &model) {
  const std::stop_callback onClose(threadCancellation, [&] { model.scheduler->stop(); });
  {
    const std::lock_guard lock(mutex);
    loaded = &model;
    changed.notify_all();
  }
  try {
    model.scheduler->serve();
    refuseFromNow(ClosedMessage);
  } catch (const std::exception &error) {
    refuseFromNow(error.what());
  }
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return users == 0; });
}

void Session::refuseFromNow(std::string_view reason) {
  const std::lock_guard lock(mutex);
  loaded = nullptr;
  failure = reason;
  changed.notify_all();
}

void Session::use(const std::function<void(Loaded &)> &work) {
  std::unique_lock lock(mutex);
  if (!changed.wait(lock, threadCancellation, [&] { return loaded || failure; }))
    throw Cancelled();
  if (failure)
    throw Error(*failure);
  ++users;
  const auto leave = [this](Loaded *) {
    const std::lock_guard relock(mutex);
    --users;
    changed.notify_all();
  };
  const std::unique_ptr<Loaded, decltype(leave)> borrowed(loaded, leave);
  lock.unlock();
  try {
    work(*borrowed);
  } catch (const std::exception &) {
    if (thread.get_stop_token().stop_requested())
      throw Error(ClosedMessage);
    throw;
  }
}

void Session::close() {
  thread.request_stop();
  thread.join();
}

} // namespace mlxcel::api
