# Finds the CUDA toolkit's headers. They are all that is needed: its libraries load at run time.
# MLXCEL_CUDA_INCLUDE is their folder, unless the build is CPU only. Targets take MLXCEL_CUDA_HEADERS.

macro(build_for_cpu_only reason)
  message(NOTICE "This build is CPU only: ${reason}.")
  unset(MLXCEL_CUDA_INCLUDE CACHE)
  return()
endmacro()

if(NOT MLXCEL_CUDA)
  build_for_cpu_only("MLXCEL_CUDA is off")
endif()

find_path(MLXCEL_CUDA_INCLUDE nvrtc.h HINTS $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda
          PATH_SUFFIXES include)
if(NOT MLXCEL_CUDA_INCLUDE)
  build_for_cpu_only("no CUDA toolkit was found. CUDA_HOME names one")
endif()

find_path(MLXCEL_CUPTI_INCLUDE cupti_activity.h
          HINTS ${MLXCEL_CUDA_INCLUDE} ${MLXCEL_CUDA_INCLUDE}/../extras/CUPTI/include)
if(NOT MLXCEL_CUPTI_INCLUDE OR NOT EXISTS ${MLXCEL_CUDA_INCLUDE}/cublasLt.h
   OR NOT EXISTS ${MLXCEL_CUDA_INCLUDE}/cuda.h)
  build_for_cpu_only("the CUDA toolkit lacks cuda.h, cuBLAS or CUPTI")
endif()

file(STRINGS ${MLXCEL_CUDA_INCLUDE}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
if(cuda_version LESS 12000)
  build_for_cpu_only("the toolkit in ${MLXCEL_CUDA_INCLUDE} is older than CUDA 12. CUDA_HOME names another")
endif()

set(MLXCEL_CUDA_HEADERS ${MLXCEL_CUDA_INCLUDE} ${MLXCEL_CUPTI_INCLUDE})

# Ubuntu puts them in /usr/include, among the C library's. conda-forge's compiler has a C library of
# its own and must not see that one, so it gets a folder of links to NVIDIA's headers.
if(EXISTS ${MLXCEL_CUDA_INCLUDE}/stdio.h)
  set(links ${PROJECT_BINARY_DIR}/cuda-headers)
  set(patterns cu* nv* crt *_types.h device_* vector_* host_* channel_descriptor.h driver_functions.h)
  list(TRANSFORM patterns PREPEND ${MLXCEL_CUDA_INCLUDE}/)
  file(GLOB headers RELATIVE ${MLXCEL_CUDA_INCLUDE} ${patterns})
  file(MAKE_DIRECTORY ${links})
  foreach(header ${headers})
    file(CREATE_LINK ${MLXCEL_CUDA_INCLUDE}/${header} ${links}/${header} SYMBOLIC)
  endforeach()
  list(REMOVE_ITEM MLXCEL_CUDA_HEADERS ${MLXCEL_CUDA_INCLUDE})
  list(PREPEND MLXCEL_CUDA_HEADERS ${links})
endif()
