// What stands behind a `Builder` and its handles, for the files that define its ops.
#pragma once

#include "ir/Builder.h"
#include "ir/Scalars.h"
#include "runtime/support/Error.h"

#include "mlir/IR/Verifier.h"

namespace mlxcel::ir {

struct Builder::Contents {
  Builder &owner;
  IrModule &module;
  mlir::OpBuilder builder;
  mlir::Location location;
  int64_t hookHeads = 0; // Not 0 while a hook of attention is being built.
  /// Each is made once, so that matrices of one order keep one input, and can share a kernel.
  std::map<std::pair<int, std::string>, Tensor> columnOrders;
  std::map<std::pair<void *, void *>, Tensor> permutedInputs;
  mlir::Value slotTokens;

  /// Checked at once, so that a model's mistake is reported where it is made.
  mlir::Operation *checked(mlir::Operation *op) const {
    if (mlir::failed(mlir::verify(op)))
      fail("{}", module.takeErrors());
    return op;
  }

  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return llvm::cast<Op>(checked(Op::create(builder, location, std::forward<Args>(args)...)));
  }

  template <typename Kind, typename... Args>
  Kind type(Args... args) {
    const Kind type =
        Kind::getChecked([&] { return mlir::emitError(location); }, builder.getContext(), args...);
    if (!type)
      fail("{}", module.takeErrors());
    return type;
  }

  mlir::RankedTensorType rows(int64_t width) { return dec::rowsType(builder.getContext(), width); }
  mlir::RankedTensorType vector(int64_t count) {
    return mlir::RankedTensorType::get({std::max<int64_t>(count, 0)}, builder.getF32Type());
  }

  template <typename Result = Tensor>
  Result handle(mlir::Value value) {
    return {{&owner, value.getAsOpaquePointer()}};
  }

  /// Within a hook of attention it makes no map, but writes the body in place.
  Tensor map(llvm::StringRef label, int64_t width,
             llvm::function_ref<dec::Scalar(dec::MapBuilder &)> body);

  State state(mlir::Type type, const std::string &name) {
    return handle<State>(create<dec::StateOp>(type, name));
  }

  mlir::Value sampler() {
    return create<dec::StateOp>(dec::SamplerType::get(builder.getContext()), SamplerSettingsBuffer);
  }
  mlir::Value tokens() {
    if (!slotTokens)
      slotTokens =
          create<dec::StateOp>(dec::TokensType::get(builder.getContext()), SamplerTokensBuffer);
    return slotTokens;
  }
};

inline mlir::Value valueOf(Handle handle) {
  return handle ? mlir::Value::getFromOpaquePointer(handle.value) : mlir::Value();
}

inline Builder::Contents &in(Handle handle) { return handle.builder->contents(); }

} // namespace mlxcel::ir
