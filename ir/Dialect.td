#ifndef DEC_DIALECT
#define DEC_DIALECT

include "mlir/IR/OpBase.td"

def Dec_Dialect : Dialect {
  let name = "dec";
  let summary = "One step of a language model, over the rows in flight";
  let cppNamespace = "::mlxcel::dec";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let useDefaultTypePrinterParser = 1;
}

class Dec_Op<string mnemonic, list<Trait> traits = []> : Op<Dec_Dialect, mnemonic, traits>;

#endif
