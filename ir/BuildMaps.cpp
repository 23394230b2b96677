// The part of Builder.h that makes maps: arithmetic, views and reductions.
#include "ir/BuilderContents.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel::ir {

static Tensor unary(StringRef label, Tensor x, function_ref<Scalar(Scalar)> body) {
  return in(x).map(label, x.width(), [&](MapBuilder &map) { return body(map.read(valueOf(x))); });
}

static Tensor binary(StringRef label, StringRef op, Tensor a, Tensor b) {
  const int64_t width = std::max(a.width(), b.width());
  if (width % a.width() || width % b.width())
    fail("cannot combine tensors of {} and {} columns", a.width(), b.width());
  return in(a).map(label, width, [&](MapBuilder &map) {
    const Scalar left = map.read(valueOf(a));
    return apply(op, left, map.read(valueOf(b)));
  });
}

static Tensor view(Tensor x, int64_t width, function_ref<AffineExpr(AffineExpr)> index) {
  if (in(x).hookHeads && !isVector(valueOf(x).getType()))
    fail("a hook can take a view only of a parameter or a constant");
  return in(x).map("view", width,
                   [&](MapBuilder &map) { return map.read(valueOf(x), index(map.column())); });
}

static Scalar onePlusExpOfMinus(Scalar x) { return apply("math.exp", -x) + 1.0F; }

Tensor operator+(Tensor a, Tensor b) { return binary("add", "arith.addf", a, b); }
Tensor operator-(Tensor a, Tensor b) { return binary("subtract", "arith.subf", a, b); }
Tensor operator*(Tensor a, Tensor b) { return binary("multiply", "arith.mulf", a, b); }
Tensor operator/(Tensor a, Tensor b) { return binary("divide", "arith.divf", a, b); }

Tensor operator+(Tensor a, float b) {
  return unary("add", a, [&](Scalar x) { return x + b; });
}

Tensor operator*(Tensor a, float b) {
  return b == 1 ? a : unary("scale", a, [&](Scalar x) { return x * b; });
}

Tensor operator-(Tensor a) {
  return unary("negate", a, [](Scalar x) { return -x; });
}

Tensor exp(Tensor x) {
  return unary("exp", x, [](Scalar x) { return apply("math.exp", x); });
}

Tensor log1p(Tensor x) {
  return unary("log1p", x, [](Scalar x) { return apply("math.log1p", x); });
}

Tensor tanh(Tensor x) {
  return unary("tanh", x, [](Scalar x) { return apply("math.tanh", x); });
}

Tensor sigmoid(Tensor x) {
  return unary("sigmoid", x, [](Scalar x) {
    const Scalar divisor = onePlusExpOfMinus(x);
    return x.builder.constant(1) / divisor;
  });
}

Tensor silu(Tensor x) {
  return unary("silu", x, [](Scalar x) { return x / onePlusExpOfMinus(x); });
}

Tensor gelu(Tensor x) {
  return unary("gelu", x, [](Scalar x) {
    // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun.
    const Scalar size = apply("math.absf", x),
                 t = x.builder.constant(1) / (size * 0.2316419F + 1.0F);
    const Scalar high = ((t * 1.330274429F + -1.821255978F) * t + 1.781477937F) * t;
    const Scalar series = ((high + -0.356563782F) * t + 0.319381530F) * t;
    const Scalar tail = series * apply("math.exp", x * x * -0.5F) * 0.3989422804F;
    return apply("arith.maxnumf", x, x.builder.constant(0)) + size * tail * -1.0F;
  });
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
Tensor geluTanh(Tensor x) {
  return unary("gelu", x, [](Scalar x) {
    return x / onePlusExpOfMinus(x * (x * x * (1.5957691216F * 0.044715F) + 1.5957691216F));
  });
}

Tensor reluSquared(Tensor x) {
  return unary("relu_squared", x, [](Scalar x) {
    const Scalar positive = apply("arith.maxnumf", x, x.builder.constant(0));
    return positive * positive;
  });
}

Tensor signedSqrt(Tensor x, float least) {
  return unary("signed_sqrt", x, [&](Scalar x) {
    MapBuilder &map = x.builder;
    const Scalar size = apply("arith.maxnumf", apply("math.absf", x), map.constant(least));
    const Scalar root = size * apply("math.rsqrt", size), zero = map.constant(0);
    const Scalar negative = -root, unlessNegative = map.selectLess(zero, x, root, zero);
    return map.selectLess(x, zero, negative, unlessNegative);
  });
}

Tensor truncate(Tensor x) {
  return unary("truncate", x, [](Scalar x) { return x.builder.truncate(x); });
}

Tensor softplus(Tensor x) {
  return unary("softplus", x, [](Scalar x) {
    const Scalar tail = apply("math.log1p", apply("math.exp", -apply("math.absf", x)));
    return apply("arith.maxnumf", x, x.builder.constant(0)) + tail;
  });
}

Tensor clamp(Tensor x, Tensor low, Tensor high) {
  return in(x).map("clamp", x.width(), [&](MapBuilder &map) {
    const Scalar raised = apply("arith.maxnumf", map.read(valueOf(x)), map.read(valueOf(low)));
    return apply("arith.minnumf", raised, map.read(valueOf(high)));
  });
}

Tensor unlessGiven(Tensor own, Tensor given) {
  return in(own).map("unless_given", own.width(), [&](MapBuilder &map) {
    return map.selectLess(map.token(), map.constant(0), map.read(valueOf(given)),
                          map.read(valueOf(own)));
  });
}

Tensor clamp(Tensor x, float low, float high) {
  return unary("clamp", x, [&](Scalar x) {
    const Scalar raised = apply("arith.maxnumf", x, x.builder.constant(low));
    return apply("arith.minnumf", raised, x.builder.constant(high));
  });
}

Tensor slice(Tensor x, int64_t first, int64_t width) {
  return view(x, width, [&](AffineExpr column) { return column + first; });
}

Tensor sliceEach(Tensor x, int64_t stride, int64_t first, int64_t width) {
  if (stride < 1 || width < 1 || x.width() % stride || first + width > stride)
    fail("cannot take {} columns at {} of each {} in {}", width, first, stride, x.width());
  return view(x, x.width() / stride * width, [&](AffineExpr column) {
    return column.floorDiv(width) * stride + column % width + first;
  });
}

Tensor repeatEach(Tensor x, int64_t times, int64_t span) {
  return view(x, x.width() * times, [&](AffineExpr column) {
    return column.floorDiv(times * span) * span + column % span;
  });
}

Tensor tile(Tensor x, int64_t times) {
  return view(x, x.width() * times, [&](AffineExpr column) { return column % x.width(); });
}

Tensor concat(const std::vector<Tensor> &parts, int64_t runs) {
  if (parts.empty())
    fail("there are no tensors to join");
  int64_t width = 0;
  for (const Tensor part : parts) {
    if (runs < 1 || part.width() % runs)
      fail("cannot cut {} columns into {} runs", part.width(), runs);
    width += part.width();
  }
  return in(parts[0]).map("concat", width, [&](MapBuilder &map) {
    const AffineExpr inRun = runs == 1 ? map.column() : map.column() % (width / runs);
    // Every part is read at every column, so its index wraps to stay within its run.
    const auto read = [&](Tensor part, int64_t first) {
      const int64_t own = part.width() / runs;
      const AffineExpr wrapped = (inRun + (own - first % own) % own) % own;
      return map.read(valueOf(part),
                      runs == 1 ? wrapped : map.column().floorDiv(width / runs) * own + wrapped);
    };
    const Scalar column = map.index(inRun);
    Value joined = (runs == 1 ? map.read(valueOf(parts[0])) : read(parts[0], 0)).value;
    int64_t first = parts[0].width() / runs;
    for (const Tensor part : llvm::drop_begin(parts)) {
      const Scalar next = read(part, first);
      joined = map.selectLess(column, map.constant(float(first)), {map, joined}, next).value;
      first += part.width() / runs;
    }
    return Scalar{map, joined};
  });
}

static Tensor lookUpRuns(Tensor values, Handle ids, int64_t width) {
  return in(ids).map("lookup", widthOf(valueOf(ids)) * width, [&](MapBuilder &map) {
    const Scalar given = map.read(valueOf(ids), map.column().floorDiv(width));
    const Scalar id = given.value.getType().isF32() ? map.toId(given) : given;
    if (width == 1)
      return map.lookup(valueOf(values), id);
    return map.lookup(valueOf(values), id, width, map.toId(map.index(map.column() % width)));
  });
}

Tensor lookup(Tensor values, ChosenIds ids, int64_t width) {
  return lookUpRuns(values, ids, width);
}

Tensor lookup(Tensor values, Tensor ids, int64_t width) { return lookUpRuns(values, ids, width); }

Tensor toFloat(ChosenIds ids) {
  return in(ids).map("to_float", widthOf(valueOf(ids)), [&](MapBuilder &map) {
    return apply("arith.sitofp", map.read(valueOf(ids)));
  });
}

Tensor earlierRow(Tensor x, int64_t lag) {
  return in(x).map("earlier", x.width(),
                   [&](MapBuilder &map) { return map.earlier(valueOf(x), lag); });
}

Tensor permute(Tensor x, Tensor order) {
  const int64_t run = order.width();
  if (x.width() % run)
    fail("an order of {} columns cannot permute {}", run, x.width());
  return in(x).map("permute", x.width(), [&](MapBuilder &map) {
    const Scalar inRun = map.read(valueOf(order));
    return map.lookup(
        valueOf(x),
        map.toId(run == x.width() ? inRun : inRun + map.index(map.column().floorDiv(run) * run)));
  });
}

Tensor rmsNorm(Tensor x, float epsilon, int64_t span) {
  return in(x).handle(in(x).create<RmsNormOp>(valueOf(x).getType(), valueOf(x),
                                              span ? span : x.width(), APFloat(epsilon)));
}

Tensor l2Norm(Tensor x, float epsilon, int64_t span) {
  return unary("l2_norm", x, [&](Scalar value) {
    const Scalar squares = value.builder.sum(value * value, span ? span : x.width());
    return value * apply("math.rsqrt", squares + epsilon);
  });
}

Tensor sum(Tensor x, int64_t span) {
  return unary("sum", x, [&](Scalar value) { return value.builder.sum(value, span); });
}

// The only reductions are sums and maxima, so the lowest place is the largest of their negatives.
Tensor argMax(Tensor x, int64_t span) {
  const Tensor inEveryColumn = unary("arg_max", x, [&](Scalar value) {
    MapBuilder &map = value.builder;
    const Scalar largest = map.largest(value, span), beyond = map.constant(float(span));
    const Scalar place = map.index(map.column() % span);
    return -map.largest(-map.selectLess(value, largest, beyond, place), span);
  });
  return sliceEach(inEveryColumn, span, 0, 1);
}

Tensor softmax(Tensor x) {
  return unary("softmax", x, [&](Scalar value) {
    const Scalar weight = apply("math.exp", value - value.builder.largest(value, x.width()));
    return weight / value.builder.sum(weight, x.width());
  });
}

Tensor shareOfSum(Tensor x, float epsilon) {
  return unary("share", x, [&](Scalar value) {
    return value / (value.builder.sum(value, x.width()) + epsilon);
  });
}

} // namespace mlxcel::ir
