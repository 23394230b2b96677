#include "runtime/api/Methods.h"
#include "runtime/api/mlxcel/mlxcel.h"
#include "runtime/support/Cancellation.h"

#include <deque>

using mlxcel::api::Session;

struct MlxcelModel {
  std::shared_ptr<Session> session;
};

/// A thread answers, and leaves the parts in a queue for the caller.
struct MlxcelCall {
public:
  MlxcelCall(std::shared_ptr<Session> session, std::string method, std::string body)
      : thread([this, session = std::move(session), method = std::move(method),
                body = std::move(body)](std::stop_token ending) mutable {
          mlxcel::threadCancellation = std::move(ending);
          answer(*session, method, std::move(body));
        }) {}

  int read(std::chrono::milliseconds timeout, const char **text) {
    std::unique_lock lock(mutex);
    if (current.status != MLXCEL_DONE && current.status != MLXCEL_FAILED) {
      current = {};
      if (arrived.wait_for(lock, timeout, [&] { return !queue.empty(); })) {
        current = std::move(queue.front());
        queue.pop_front();
      }
    }
    *text = current.text.c_str();
    return current.status;
  }

private:
  struct News {
    int status = MLXCEL_WAITING;
    std::string text;
  };

  void answer(Session &session, std::string_view method, std::string body) try {
    session.use([&](mlxcel::api::Loaded &loaded) {
      mlxcel::api::answer(loaded, method, std::move(body),
                          [&](std::string part) { post({MLXCEL_PART, std::move(part)}); });
    });
    post({MLXCEL_DONE});
  } catch (const std::exception &error) {
    post({MLXCEL_FAILED, error.what()});
  }

  void post(News news) {
    const std::lock_guard lock(mutex);
    queue.push_back(std::move(news));
    arrived.notify_one();
  }

  std::mutex mutex;
  std::condition_variable arrived;
  std::deque<News> queue;
  News current;
  std::jthread thread; // Last, so that it starts after the others and ends before them.
};

const char *mlxcelVersion() { return MLXCEL_VERSION; }

MlxcelModel *mlxcelOpen(const char *settings) try {
  return new MlxcelModel{std::make_shared<Session>(settings)};
} catch (const std::exception &) {
  return nullptr;
}

void mlxcelClose(MlxcelModel *model) {
  if (model)
    model->session->close();
  delete model;
}

MlxcelCall *mlxcelCall(MlxcelModel *model, const char *method, const char *body) try {
  return new MlxcelCall(model->session, method, body);
} catch (const std::exception &) {
  return nullptr;
}

int mlxcelRead(MlxcelCall *call, int milliseconds, const char **text) {
  return call->read(std::chrono::milliseconds(milliseconds), text);
}

void mlxcelEnd(MlxcelCall *call) { delete call; }
