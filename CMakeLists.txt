cmake_minimum_required(VERSION 3.25)
project(mlxcel VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(MLXCEL_COMPILER "Build the compiler, which needs MLIR 22" ON)
option(MLXCEL_TESTS "Build the tests and benchmarks" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/tools/cmake)
include(Targets)
include(Dependencies)

mlxcel_subdirectories(runtime/support runtime/checkpoint runtime/plan runtime/text runtime/cpu
                      runtime/cuda runtime/engine runtime/server)
if(MLXCEL_COMPILER)
  include(StaticMLIR)
  mlxcel_subdirectories(kernels ir models passes codegen)
endif()
mlxcel_subdirectories(tools)
if(MLXCEL_TESTS)
  enable_testing()
  mlxcel_subdirectories(tests bench)
endif()
