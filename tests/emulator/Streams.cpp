// A stream is a worker thread, and a graph is the work that a capture held back, in order.
#include "tests/emulator/Emulator.h"

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <future>
#include <map>
#include <thread>
#include <vector>

using namespace mlxcel::emulator;
using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> nodes;
  int launches = 0;
};

struct CUevent_st {
  std::shared_future<void> reached; // Of its last recording.
  CUstream capturedOn = nullptr;
};

struct CUstream_st {
  ~CUstream_st() {
    push(nullptr);
    worker.join();
  }

  void push(Work work) {
    const std::lock_guard lock(mutex);
    queue.push_back(std::move(work));
    changed.notify_all();
  }

  bool isIdle() {
    const std::lock_guard lock(mutex);
    return queue.empty();
  }

  void drain() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return queue.empty(); });
  }

private:
  void run() {
    cuCtxSetCurrent(reinterpret_cast<CUcontext>(this));
    std::unique_lock lock(mutex);
    for (;; queue.pop_front(), changed.notify_all()) {
      changed.wait(lock, [&] { return !queue.empty(); });
      const Work &work = queue.front();
      if (!work)
        return;
      lock.unlock();
      work();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Work> queue; // Its front is running.
  std::thread worker{[this] { run(); }};
};

namespace {

/// The calling thread's. Other streams join it by waiting for its events.
struct Capture {
  std::vector<Work> nodes;
  std::map<CUstream, bool> rejoined;
  bool invalidated = false;
};
thread_local std::unique_ptr<Capture> capture;

bool isCapturing(CUstream stream) { return capture && capture->rejoined.contains(stream); }

/// `MLXCEL_EMULATOR_FAIL_AFTER=N` lets a graph replay N times, and then faults.
bool shouldFail(int launches) {
  const char *allowed = std::getenv("MLXCEL_EMULATOR_FAIL_AFTER");
  return allowed && launches > std::strtol(allowed, nullptr, 10);
}

} // namespace

CUresult mlxcel::emulator::blockingCallStatus() {
  if (!capture)
    return contextStatus();
  capture->invalidated = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult mlxcel::emulator::enqueue(CUstream stream, Work work) {
  if (const CUresult status = stream ? contextStatus() : CUDA_ERROR_NOT_SUPPORTED)
    return status;
  Work unlessFaulted = [work = std::move(work)] {
    if (contextStatus() == CUDA_SUCCESS)
      work();
  };
  if (isCapturing(stream)) {
    capture->nodes.push_back(std::move(unlessFaulted));
    capture->rejoined[stream] = false;
  } else {
    stream->push(std::move(unlessFaulted));
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  const CUresult status = contextStatus();
  *stream = status ? nullptr : new CUstream_st;
  return status;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  const bool idle = stream->isIdle();
  const CUresult status = blockingCallStatus();
  return status || idle ? status : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  stream->drain();
  return blockingCallStatus();
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
  return enqueue(stream, [=] { function(data); });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  const CUresult status = contextStatus();
  *event = status ? nullptr : new CUevent_st;
  return status;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (isCapturing(stream)) {
    *event = {.capturedOn = stream};
  } else {
    const auto promise = std::make_shared<std::promise<void>>();
    *event = {.reached = promise->get_future()};
    stream->push([promise] { promise->set_value(); });
  }
  return contextStatus();
}

CUresult cuEventSynchronize(CUevent event) {
  if (event->reached.valid())
    event->reached.wait();
  return blockingCallStatus();
}

CUresult cuEventQuery(CUevent event) {
  const bool isReached =
      !event->reached.valid() ||
      event->reached.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  const CUresult status = blockingCallStatus();
  return status || isReached ? status : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (event->capturedOn && capture) {
    capture->rejoined[event->capturedOn] = true;
    capture->rejoined.emplace(stream, false);
    return contextStatus();
  }
  if (isCapturing(stream))
    return blockingCallStatus();
  return event->reached.valid() ? enqueue(stream, [reached = event->reached] { reached.wait(); })
                                : contextStatus();
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (const CUresult status = stream ? blockingCallStatus() : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    return status;
  capture = std::make_unique<Capture>();
  capture->rejoined[stream] = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = nullptr;
  const std::unique_ptr<Capture> ended = std::move(capture);
  if (!ended || ended->invalidated)
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  for (const auto &[forked, rejoined] : ended->rejoined)
    if (forked != stream && !rejoined)
      return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  *graph = new CUgraph_st{std::move(ended->nodes)};
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->nodes)};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec, CUstream) { return blockingCallStatus(); }

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return enqueue(stream, [nodes = executable->nodes, fails = shouldFail(++executable->launches)] {
    if (fails)
      raiseFault(CUDA_ERROR_LAUNCH_FAILED, "the fault that MLXCEL_EMULATOR_FAIL_AFTER asked for");
    for (const Work &node : *nodes)
      node();
  });
}
