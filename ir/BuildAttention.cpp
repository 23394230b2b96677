// The part of Builder.h that makes `dec.attention`, its runs, and what its hooks hold.
#include "ir/BuilderContents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel::ir {

using arith::CmpIPredicate;

template <typename Result, typename Op, typename... Args>
static Result make(Handle beside, Args... args) {
  return in(beside).handle<Result>(in(beside).create<Op>(args...));
}

static Integer constant(Handle beside, int value) {
  return make<Integer, arith::ConstantOp>(beside, in(beside).builder.getI32IntegerAttr(value));
}

static Value divisorOf(Integer dividend, int divisor) {
  if (divisor < 1)
    fail("a hook divides by a positive number, not {}", divisor);
  return valueOf(constant(dividend, divisor));
}

/// Reads a parameter at the head.
static Value scalarOf(Tensor x) {
  if (!in(x).hookHeads)
    fail("tensors can be compared and selected only within a hook of attention");
  return valueOf(in(x).map("", x.width(), [&](MapBuilder &map) { return map.read(valueOf(x)); }));
}

Integer operator-(Integer a, Integer b) {
  return make<Integer, arith::SubIOp>(a, valueOf(a), valueOf(b));
}

Integer operator/(Integer a, int divisor) {
  return make<Integer, arith::DivSIOp>(a, valueOf(a), divisorOf(a, divisor));
}

Integer operator%(Integer a, int divisor) {
  return make<Integer, arith::RemSIOp>(a, valueOf(a), divisorOf(a, divisor));
}

Tensor toFloat(Integer a) {
  return make<Tensor, arith::SIToFPOp>(a, in(a).builder.getF32Type(), valueOf(a));
}

Condition operator==(Integer a, Integer b) {
  return make<Condition, arith::CmpIOp>(a, CmpIPredicate::eq, valueOf(a), valueOf(b));
}

Condition operator<(Integer a, Integer b) {
  return make<Condition, arith::CmpIOp>(a, CmpIPredicate::slt, valueOf(a), valueOf(b));
}

Condition operator==(Integer a, int b) { return a == constant(a, b); }
Condition operator<(Integer a, int b) { return a < constant(a, b); }

Condition operator<(Tensor a, Tensor b) {
  const Value left = scalarOf(a);
  return make<Condition, arith::CmpFOp>(a, arith::CmpFPredicate::OLT, left, scalarOf(b));
}

Condition operator&&(Condition a, Condition b) {
  return make<Condition, arith::AndIOp>(a, valueOf(a), valueOf(b));
}

Condition operator||(Condition a, Condition b) {
  return make<Condition, arith::OrIOp>(a, valueOf(a), valueOf(b));
}

Condition operator!(Condition a) {
  const Value always = in(a).create<arith::ConstantOp>(in(a).builder.getBoolAttr(true));
  return make<Condition, arith::XOrIOp>(a, valueOf(a), always);
}

Tensor select(Condition condition, Tensor ifTrue, Tensor otherwise) {
  const Value first = scalarOf(ifTrue);
  return make<Tensor, arith::SelectOp>(condition, valueOf(condition), first, scalarOf(otherwise));
}

static void buildHook(Builder::Contents &contents, AttentionOp op, Region &region,
                      function_ref<Value(Pair)> body) {
  const OpBuilder::InsertionGuard guard(contents.builder);
  const llvm::SaveAndRestore heads(contents.hookHeads, op.getHeads());
  contents.builder.createBlock(&region);
  const auto argument = [&] {
    return contents.handle<Integer>(region.addArgument(contents.builder.getI32Type(), op.getLoc()));
  };
  const Value result = body({argument(), argument(), argument()});
  YieldOp::create(contents.builder, op.getLoc(), result);
}

ChosenRuns topRuns(Tensor query, Tensor key, State &keys, int64_t count) {
  Builder::Contents &contents = in(keys);
  const Type ids = contents.rows(count).cloneWith({}, contents.builder.getI32Type());
  auto op = contents.create<TopRunsOp>(ids, valueOf(keys).getType(), valueOf(keys), valueOf(query),
                                       valueOf(key));
  keys = contents.handle<State>(op.getNext());
  return {contents.handle(op.getIds()), op.getKeys().getType().getSpan()};
}

Tensor attention(Tensor query, Tensor key, Tensor value, State &cache,
                 const AttentionHooks &hooks) {
  Builder::Contents &contents = in(cache);
  auto op = contents.create<AttentionOp>(query ? valueOf(query).getType() : Type(),
                                         valueOf(cache).getType(), valueOf(cache), valueOf(query),
                                         valueOf(key), valueOf(value), valueOf(hooks.sinks),
                                         valueOf(hooks.runs), hooks.runs.span);
  if (hooks.score)
    buildHook(contents, op, op.getScore(), [&](Pair pair) {
      const Value product = op.getScore().addArgument(contents.builder.getF32Type(), op.getLoc());
      return scalarOf(hooks.score(contents.handle(product), pair));
    });
  if (hooks.mask)
    buildHook(contents, op, op.getMask(), [&](Pair pair) { return valueOf(hooks.mask(pair)); });
  contents.checked(op);
  cache = contents.handle<State>(op.getNext());
  return query ? contents.handle(op.getResult()) : Tensor();
}

Tensor attention(Tensor query, State cache, const AttentionHooks &hooks) {
  return attention(query, {}, {}, cache, hooks);
}

void append(Tensor key, Tensor value, State &cache) { attention({}, key, value, cache); }

} // namespace mlxcel::ir
