# cmake -DVERSION=... -DTYPE=... -DOUTPUT=... -P StampBuild.cmake: defines tools/run/BenchBuild.h's stamp.
# It runs in every build, and touches the file only when the commit has changed.

execute_process(COMMAND git describe --always --dirty --exclude=* OUTPUT_VARIABLE COMMIT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "tools/run/BenchBuild.h"

const mlxcel::BuildStamp mlxcel::ThisBuild = {"@VERSION@", "@TYPE@", "@COMMIT@"};
]])
