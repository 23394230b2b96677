// Builds unfused `dec` IR. This is all that a model file sees of the compiler.
//
// A tensor is a row of float32 values for each token in flight. Heads are runs of adjacent columns.
// Sizes that do not fit together raise an `Error`.
#pragma once

#include "ir/Module.h"
#include "runtime/plan/Plan.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mlxcel::ir {

class Builder;

/// An SSA value of the entry being built.
struct Handle {
  Builder *builder = nullptr;
  void *value = nullptr;

  explicit operator bool() const { return value != nullptr; }
};

struct Tensor : Handle {
  int64_t width() const;
};
struct Weight : Handle {
  /// If its columns are not in its input's order, what a product first permutes the input by.
  Tensor columnOrder;
};
/// What `topK` chose: experts, or tokens.
struct ChosenIds : Handle {};
/// Values of 64 bits, which only `hashGather` takes.
struct WideIntegers : Handle {};
/// For each row, some runs of `span` positions.
struct ChosenRuns : Handle {
  int64_t span = 1;
};
/// An op that updates a state replaces the handle with the next one.
struct State : Handle {};

class Builder {
public:
  /// Starts a new entry. Entries share the weights, state and exchange buffers of equal names.
  Builder(IrModule &module, const std::string &entry);
  ~Builder();
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;

  /// Becomes `Plan::properties`.
  void setProperty(const std::string &name, int64_t value);
  /// Names the ops that follow, for dumps: "layers.3.mlp".
  void setLocation(const std::string &name);

  /// `columnOrder` is as in `TensorInfo`.
  Weight weight(const TensorSlice &slice, const std::string &columnOrder = {});
  /// A small tensor of `count` values that is the same for every row.
  Tensor parameter(int checkpoint, const std::string &tensor, int64_t count);
  Tensor constant(const std::vector<float> &values);

  WideIntegers integerParameter(int checkpoint, const std::string &tensor, int64_t count);
  WideIntegers integerConstant(const std::vector<int64_t> &values);

  /// One column each: the row's token, its position, and the most that a sequence may have in this
  /// run.
  Tensor token();
  Tensor position();
  Tensor context();
  /// 0, 1, 2 and so on.
  Tensor columnNumbers(int64_t width);

  /// Exchange buffers, which the engine fills and reads.
  Tensor input(const std::string &name, int64_t width);
  ChosenIds inputIds(const std::string &name, int64_t count);
  void output(const std::string &name, Tensor value);
  /// Gives out the logits and picks the next token: by the slot's sampler, or by argmax.
  void sample(Tensor logits, bool greedy = false);
  /// The same for a drafter, which also gives out its proposals. With `candidates` it chooses among
  /// only those tokens, each of which has a column of `scores`.
  void propose(Tensor scores, Tensor candidates = {});

  /// With a window the cache is a ring. `--kv-cache` gives those of float16 another format.
  State cache(const std::string &name, int64_t kvHeads, int64_t headSize, int64_t window = 0,
              std::string_view format = "f16");
  /// One head of keys, which serve as the values too.
  State latentCache(const std::string &name, int64_t width, int64_t window = 0,
                    std::string_view format = "f16");
  State runKeys(const std::string &name, int64_t size, int64_t span);
  State history(const std::string &name, int64_t width);
  State recurrentState(const std::string &name, int64_t heads, int64_t keySize, int64_t valueSize);

  struct Contents;
  Contents &contents() { return *hidden; }

private:
  std::unique_ptr<Contents> hidden;
};

// Element-wise. Where one width divides the other, the narrower tensor is tiled: a scalar gate
// applies to every column, and a head's weight to every head.
Tensor operator+(Tensor a, Tensor b);
Tensor operator-(Tensor a, Tensor b);
Tensor operator*(Tensor a, Tensor b);
Tensor operator/(Tensor a, Tensor b);
Tensor operator+(Tensor a, float b);
Tensor operator*(Tensor a, float b);
Tensor operator-(Tensor a);
Tensor exp(Tensor x);
Tensor log1p(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);
Tensor silu(Tensor x);
Tensor gelu(Tensor x);
Tensor geluTanh(Tensor x);
Tensor reluSquared(Tensor x);
Tensor softplus(Tensor x);
/// sign(x) * sqrt(max(|x|, least))
Tensor signedSqrt(Tensor x, float least);
/// Rounds towards zero.
Tensor truncate(Tensor x);
Tensor clamp(Tensor x, float low, float high);
Tensor clamp(Tensor x, Tensor low, Tensor high);
/// `given` for a row whose token is negative, and `own` for the others.
Tensor unlessGiven(Tensor own, Tensor given);

// Views.
Tensor slice(Tensor x, int64_t first, int64_t width);
/// Columns [first, first + width) of each run of `stride`.
Tensor sliceEach(Tensor x, int64_t stride, int64_t first, int64_t width);
/// a b -> a a b b, where each letter is a run of `span` columns.
Tensor repeatEach(Tensor x, int64_t times, int64_t span = 1);
/// a b -> a b a b
Tensor tile(Tensor x, int64_t times);
/// Side by side. Where each part is `runs` runs, the parts' first runs come first, and so on.
Tensor concat(const std::vector<Tensor> &parts, int64_t runs = 1);
/// `values` has a run of `width` columns for each expert. Gives the chosen ones', side by side.
Tensor lookup(Tensor values, ChosenIds ids, int64_t width = 1);
/// The same, for ids that were worked out as floats.
Tensor lookup(Tensor values, Tensor ids, int64_t width = 1);
Tensor toFloat(ChosenIds ids);
/// `x` as it is `lag` rows back in this step's segment, and zero before that began.
Tensor earlierRow(Tensor x, int64_t lag);
/// In each run as wide as `order`, a parameter or a constant, column i becomes column `order[i]`.
Tensor permute(Tensor x, Tensor order);

// Reductions, over each run of `span` columns. 0 means the whole row.
Tensor rmsNorm(Tensor x, float epsilon, int64_t span = 0);
/// x / sqrt(sum of squares + epsilon)
Tensor l2Norm(Tensor x, float epsilon, int64_t span);
/// Every column gets that of its run.
Tensor sum(Tensor x, int64_t span);
/// One column for each run: where in it the first of its largest lies.
Tensor argMax(Tensor x, int64_t span);
Tensor softmax(Tensor x);
/// x / (sum + epsilon)
Tensor shareOfSum(Tensor x, float epsilon);

/// Turns pairs of columns `distance` apart, in blocks of 2 * distance within each head.
/// `frequencies` has one for each column of a head: negative for the first of a pair, positive for
/// the second, and 0 for columns that do not turn. `lag` is taken off the position. `axes`, a
/// constant, has for each column the axis of the position that it turns with.
Tensor rope(Tensor x, Tensor frequencies, int64_t distance, int64_t lag = 0, Tensor axes = {});

/// Causal and depthwise. `weights` is [channels, taps], the newest input last.
Tensor conv1d(Tensor x, Tensor weights, State &history, int64_t dilation = 1);

/// The row of `table` for each row's token.
Tensor gather(Weight table);
/// Its row for each of `ids`, side by side.
Tensor gather(Weight table, ChosenIds ids);
/// A multiplier for each token, and the size and offset of each head's part of a table.
struct Hashes {
  WideIntegers multipliers, sizes, offsets;
};
/// As `dec.hash_gather`. The table stays in its file.
Tensor hashGather(Weight table, Tensor tokens, const Hashes &hashes);
Tensor matmul(Weight weight, Tensor x);
/// Each head of `x` through a matrix of its own.
Tensor matmulPerHead(Weight matrices, Tensor x);

/// As `dec.extend_head`: `logits` are those of `head`'s first rows, for the same `x`.
Tensor extendHead(Tensor logits, Weight head, Tensor x);

constexpr int64_t MostChosen = 32;
struct TopK {
  ChosenIds ids;
  Tensor values; // Largest first. With `softmax`, a softmax over the chosen.
};
TopK topK(Tensor x, int64_t count, bool softmax);
/// `x` through each chosen expert, the results side by side.
Tensor matmulEach(Weight experts, ChosenIds ids, Tensor x);
/// Slice k of `x` through chosen expert k, summed.
Tensor matmulSummed(Weight experts, ChosenIds ids, Tensor x);

// Within a hook of attention, a tensor has one column for each query head. The element-wise
// functions above apply to it, and to parameters and constants. So do these.
struct Integer : Handle {};
struct Condition : Handle {};
Integer operator-(Integer a, Integer b);
/// By a positive number, rounding towards zero.
Integer operator/(Integer a, int divisor);
Integer operator%(Integer a, int divisor);
Tensor toFloat(Integer a);
Condition operator==(Integer a, Integer b);
Condition operator==(Integer a, int b);
Condition operator<(Integer a, Integer b);
Condition operator<(Integer a, int b);
Condition operator<(Tensor a, Tensor b);
Condition operator&&(Condition a, Condition b);
Condition operator||(Condition a, Condition b);
Condition operator!(Condition a);
Tensor select(Condition condition, Tensor ifTrue, Tensor otherwise);

/// A query head, the query's position, and the position of a key that it sees.
struct Pair {
  Integer head, query, key;
};

/// As `dec.top_runs`: appends `key` if its row completes a run, and chooses `count` runs.
ChosenRuns topRuns(Tensor query, Tensor key, State &keys, int64_t count);

/// What a model varies about the keys that a query sees, and their weights. Each may be empty.
struct AttentionHooks {
  /// Gives what the softmax takes in place of the product.
  std::function<Tensor(Tensor product, Pair pair)> score;
  /// False hides the key. A head whose keys are all hidden gives zeros.
  std::function<Condition(Pair pair)> mask;
  /// A parameter or a constant: for each head, a logit that joins the softmax and has no value.
  Tensor sinks;
  /// Only these are read, and the positions after the last whole run.
  ChosenRuns runs;
};

/// Appends `key` and `value`, then attends. Scores are the plain products: scale `query` first.
/// With a latent cache `value` is empty.
Tensor attention(Tensor query, Tensor key, Tensor value, State &cache,
                 const AttentionHooks &hooks = {});
Tensor attention(Tensor query, State cache, const AttentionHooks &hooks = {});
void append(Tensor key, Tensor value, State &cache);

/// S *= decay;  S += key (x) (rate ? rate * (value - key.S) : value);  gives query.S
struct Recurrence {
  Tensor query, key, value;
  Tensor decay, rate; // One column a value head. `rate` may be empty.
  /// Value head h uses key head h mod keyHeads, and not h / (heads / keyHeads).
  bool tiledHeads = false;
};
Tensor recurrence(const Recurrence &inputs, State &state);

} // namespace mlxcel::ir
