cmake_minimum_required(VERSION 3.25)
project(mlxcel VERSION 0.2.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(MLXCEL_COMPILER "Build the compiler, which needs MLIR 21 or 22" ON)
option(MLXCEL_TESTS "Build the tests and benchmarks" ON)
option(MLXCEL_CUDA "Support NVIDIA GPUs, if the CUDA toolkit is found" ON)
option(MLXCEL_WERROR "Treat warnings as errors" ON)
option(MLXCEL_FUZZ "Build everything with the sanitizers, and link mlxcel-fuzz" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/tools/cmake)
include(Targets)
include(Dependencies)
include(CudaHeaders)
include(Precompiled)
include(XGrammar)

mlxcel_subdirectories(catalog)
mlxcel_subdirectories(runtime/support runtime/checkpoint runtime/hub runtime/quantize
                      runtime/settings runtime/plan runtime/bundle runtime/text runtime/constraint
                      runtime/image runtime/cpu runtime/cuda runtime/state runtime/ranks
                      runtime/engine runtime/measure runtime/server runtime/api)
if(MLXCEL_COMPILER)
  include(StaticMLIR)
  mlxcel_subdirectories(kernels ir models passes codegen driver)
endif()
mlxcel_subdirectories(tools)
include(Install)
if(MLXCEL_TESTS)
  enable_testing()
  mlxcel_subdirectories(tests bench)
endif()
