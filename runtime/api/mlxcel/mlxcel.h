// The C interface of libmlxcel, on which the Python package stands. All text is UTF-8.
// The work is done on the library's own threads, so a caller only ever waits as long as it chooses.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct MlxcelModel;
struct MlxcelCall;

/// What `mlxcelRead` gives.
#define MLXCEL_WAITING 0 // Nothing came in time.
#define MLXCEL_PART 1    // The text is a JSON object, and more may follow.
#define MLXCEL_DONE 2
#define MLXCEL_FAILED 3 // The text names the cause.

/// As in "1.2.3".
const char *mlxcelVersion(void);

/// Starts to download, compile and load a model. `settings` is a JSON object of `model` and of
/// mlxcel-run's other flags, spelt as in model.toml. Calls wait for the load, and fail if it does.
/// Null only when memory or threads have run out.
struct MlxcelModel *mlxcelOpen(const char *settings);

/// Ends the load and any calls, which then fail, and frees the model. Takes null.
void mlxcelClose(struct MlxcelModel *model);

/// Starts to answer `body`, a JSON object. docs/python.md lists the methods. Threads may call at
/// once, and their requests are batched. Null only when memory or threads have run out.
struct MlxcelCall *mlxcelCall(struct MlxcelModel *model, const char *method, const char *body);

/// Waits up to `milliseconds`. `*text` lasts until the call is next read, or ended.
int mlxcelRead(struct MlxcelCall *call, int milliseconds, const char **text);

/// Cancels what is left of the call, and frees it. It may outlive its model. Takes null.
void mlxcelEnd(struct MlxcelCall *call);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
