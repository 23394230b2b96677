// mlxcel-opt: runs any pass on `dec` IR.
#include "passes/Passes.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace mlxcel::dec {
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"
} // namespace mlxcel::dec

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<mlxcel::dec::DecDialect>();
  mlxcel::dec::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Runs passes on dec IR\n", registry));
}
