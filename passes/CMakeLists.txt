mlxcel_library(mlxcel-passes LINK mlxcel-ir)
mlxcel_tablegen(mlxcel-passes Passes.td Passes.h.inc -gen-pass-decls)
