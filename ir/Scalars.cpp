#include "ir/Scalars.h"

#include "ir/IndexMaps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace mlxcel::dec {

Value MapBuilder::build(OpBuilder &builder, Location location, int64_t width,
                        function_ref<Scalar(MapBuilder &)> body) {
  auto map = MapOp::create(builder, location, TypeRange{rowsType(builder.getContext(), width)},
                           StringAttr());
  const OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&map.getRegion());
  MapBuilder scalars(builder, location, width);
  YieldOp::create(builder, location, body(scalars).value);
  return map.getResult(0);
}

AffineMap MapBuilder::columns(AffineExpr index) {
  return AffineMap::get(1, 0, simplify(index, width));
}

Scalar MapBuilder::constant(float value) {
  return {*this, arith::ConstantOp::create(builder, location, builder.getF32FloatAttr(value))};
}

Scalar MapBuilder::read(Value tensor, AffineExpr index) {
  return {*this,
          ReadOp::create(builder, location, getElementTypeOrSelf(tensor), tensor, columns(index))};
}

Scalar MapBuilder::read(Value tensor) {
  if (tensor.getType().isF32())
    return {*this, tensor};
  return read(tensor, widthOf(tensor) == width ? column() : column() % widthOf(tensor));
}

Scalar MapBuilder::past(Value tensor, Value history, int64_t lag) {
  return {*this, PastOp::create(builder, location, builder.getF32Type(), tensor, history,
                                columns(column()), lag)};
}

Scalar MapBuilder::earlier(Value tensor, int64_t lag) {
  return {*this, EarlierOp::create(builder, location, builder.getF32Type(), tensor,
                                   columns(column()), lag)};
}

Scalar MapBuilder::lookup(Value tensor, Scalar id) {
  return {*this,
          LookupOp::create(builder, location, builder.getF32Type(), tensor, id.value, Value())};
}

Scalar MapBuilder::lookup(Value tensor, Scalar id, int64_t stride, Scalar offset) {
  return {*this, LookupOp::create(builder, location, builder.getF32Type(), tensor, id.value,
                                  offset.value, stride)};
}

Scalar MapBuilder::toId(Scalar value) {
  return {*this, arith::FPToSIOp::create(builder, location, builder.getI32Type(), value.value)};
}

Scalar MapBuilder::truncate(Scalar value) {
  const Value whole = toId(value).value;
  return {*this, arith::SIToFPOp::create(builder, location, builder.getF32Type(), whole)};
}

Scalar MapBuilder::index(AffineExpr index) {
  return {*this, IndexOp::create(builder, location, builder.getF32Type(), columns(index))};
}

Scalar MapBuilder::position(int64_t axis) {
  return {*this, PositionOp::create(builder, location, builder.getF32Type(), axis)};
}

Scalar MapBuilder::token() {
  return {*this, TokenOp::create(builder, location, builder.getF32Type())};
}

Scalar MapBuilder::context() {
  return {*this, ContextOp::create(builder, location, builder.getF32Type())};
}

Scalar MapBuilder::sum(Scalar value, int64_t span) {
  return {*this,
          ReduceOp::create(builder, location, builder.getF32Type(), value.value, span, false)};
}

Scalar MapBuilder::largest(Scalar value, int64_t span) {
  return {*this,
          ReduceOp::create(builder, location, builder.getF32Type(), value.value, span, true)};
}

Scalar MapBuilder::selectLess(Scalar a, Scalar b, Scalar ifLess, Scalar otherwise) {
  const Value less =
      arith::CmpFOp::create(builder, location, arith::CmpFPredicate::OLT, a.value, b.value);
  return apply("arith.select", {less, ifLess.value, otherwise.value});
}

Scalar MapBuilder::apply(StringRef op, ValueRange operands) {
  return {*this,
          builder.create(location, builder.getStringAttr(op), operands, builder.getF32Type())
              ->getResult(0)};
}

// The named ops' definitions.

SmallVector<Value> RmsNormOp::decompose(OpBuilder &builder) {
  return {MapBuilder::build(builder, getLoc(), widthOf(getInput()), [&](MapBuilder &map) {
    const Scalar x = map.read(getInput());
    const Scalar mean = map.sum(x * x, int64_t(getSpan())) * (1.0F / float(getSpan()));
    return x * apply("math.rsqrt", mean + getEpsilon().convertToFloat());
  })};
}

static Scalar positionAlong(MapBuilder &map, Scalar axis) {
  const Scalar inPicture = map.selectLess(axis, map.constant(2), map.position(1), map.position(2));
  return map.selectLess(axis, map.constant(1), map.position(0), inPicture);
}

SmallVector<Value> RopeOp::decompose(OpBuilder &builder) {
  const int64_t head = widthOf(getFrequencies());
  const auto distance = int64_t(getDistance());
  const int64_t block = 2 * distance;
  return {MapBuilder::build(builder, getLoc(), widthOf(getInput()), [&](MapBuilder &map) {
    const auto partnerOf = [&](AffineExpr d) {
      return d.floorDiv(block) * block + (d + distance) % block;
    };
    const AffineExpr column = map.column();
    const AffineExpr partner = head % block == 0
                                   ? partnerOf(column)
                                   : column.floorDiv(head) * head + partnerOf(column % head) % head;
    const Scalar frequency = map.read(getFrequencies());
    const Scalar position = getAxes() ? positionAlong(map, map.read(getAxes())) : map.position();
    const Scalar angle = (getLag() ? position + -float(getLag()) : position) * frequency;
    const Scalar x = map.read(getInput()), y = map.read(getInput(), partner);
    const Scalar kept = x * apply("math.cos", angle);
    return kept + y * apply("math.sin", angle);
  })};
}

SmallVector<Value> Conv1dOp::decompose(OpBuilder &builder) {
  const int64_t channels = widthOf(getInput()), taps = widthOf(getWeights()) / channels;
  const Value result = MapBuilder::build(builder, getLoc(), channels, [&](MapBuilder &map) {
    Value sum;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t lag = (taps - 1 - tap) * int64_t(getDilation());
      const Scalar x = lag ? map.past(getInput(), getHistory(), lag) : map.read(getInput());
      const Scalar weight = map.read(getWeights(), map.column() * taps + tap);
      sum = (sum ? map.apply("math.fma", {x.value, weight.value, sum}) : x * weight).value;
    }
    return Scalar{map, sum};
  });
  return {result, getHistory()};
}

} // namespace mlxcel::dec
