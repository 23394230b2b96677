mlxcel_library(mlxcel-ir LINK mlxcel-mlir mlxcel-plan mlxcel-checkpoint)
mlxcel_tablegen(mlxcel-ir Dialect.td Dialect.h.inc -gen-dialect-decls Dialect.cpp.inc -gen-dialect-defs)
mlxcel_tablegen(mlxcel-ir Types.td Types.h.inc -gen-typedef-decls Types.cpp.inc -gen-typedef-defs)
mlxcel_tablegen(mlxcel-ir Interfaces.td Interfaces.h.inc -gen-op-interface-decls
                Interfaces.cpp.inc -gen-op-interface-defs)
mlxcel_tablegen(mlxcel-ir Ops.td Ops.h.inc -gen-op-decls Ops.cpp.inc -gen-op-defs)
