// A module of `dec` IR with its MLIR context, for code that should not include MLIR.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace mlir {
class MLIRContext;
class ModuleOp;
} // namespace mlir

namespace mlxcel {

struct PrintedKernel {
  std::string text;
  std::string origin; // The `from` of its first launch.
};

class IrModule {
public:
  IrModule();
  IrModule(IrModule &&) noexcept;
  IrModule &operator=(IrModule &&) noexcept;
  ~IrModule();

  /// Parses and verifies. `name` is for messages.
  static IrModule parse(std::string_view text, std::string_view name);
  std::string print() const;
  /// By name.
  std::map<std::string, PrintedKernel> printKernels() const;
  void verify() const;

  /// The paths of the checkpoints that its weights name, so that a dump can be compiled.
  std::vector<std::string> checkpoints() const;
  void setCheckpoints(const std::vector<std::string> &paths);

  /// The tensors of checkpoint number `checkpoint` that it names as weights or parameters.
  std::set<std::string> tensorsOf(int checkpoint) const;

  mlir::ModuleOp op() const;
  /// The errors that MLIR has reported since the last call.
  std::string takeErrors() const;

private:
  struct Contents;
  std::unique_ptr<Contents> contents;
};

} // namespace mlxcel
