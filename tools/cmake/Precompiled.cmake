# Most of a small file's compile time goes to the same few headers, so clang reads them once.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()

# mlxcel_precompile(NAME HEADERS ... OPTIONS ... LINK ...): for `mlxcel_use_precompiled`.
function(mlxcel_precompile name)
  cmake_parse_arguments(ARG "" "" "HEADERS;OPTIONS;LINK" ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cpp)
  target_precompile_headers(${name} PRIVATE <algorithm> <chrono> <filesystem> <functional> <map> <memory>
                            <optional> <span> <vector> <fmt/core.h> <nlohmann/json.hpp> ${ARG_HEADERS})
  # Without the time, ccache still knows the files that use it in a new build folder.
  target_compile_options(${name} PRIVATE ${ARG_OPTIONS} "SHELL:-Xclang -fno-pch-timestamp")
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${ARG_LINK})
  # It holds its folder's path, so ccache must not hand it to another checkout.
  set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER "" EXPORT_COMPILE_COMMANDS OFF)
endfunction()

mlxcel_precompile(mlxcel-headers)
if(MLXCEL_TESTS)
  mlxcel_precompile(mlxcel-test-headers HEADERS <gmock/gmock.h> OPTIONS -O0 LINK GTest::gmock)
endif()
