# What scikit-build-core builds. It calls the project's own `make install`, which knows where the
# dependencies come from, and which reuses a build that is already there.
cmake_minimum_required(VERSION 3.15)
project(mlxcel-wheel LANGUAGES NONE)

find_program(MLXCEL_MAKE make)
if(NOT MLXCEL_MAKE)
  message(FATAL_ERROR "The build needs make. This installs it: sudo apt-get install make")
endif()

# The build runs pip itself, which must not find itself inside the outer pip's sandbox.
set(environment MAKEFLAGS PYTHONPATH PEP517_BACKEND_PATH _PYPROJECT_HOOKS_BACKEND_PATH)
list(TRANSFORM environment PREPEND --unset=)
# pip hides what a build prints, so it must not ask for a password. Nor should pip change the system.
list(APPEND environment MLXCEL_KEEP_SYSTEM=1)

set(staged ${PROJECT_BINARY_DIR}/staged)
add_custom_target(staged ALL VERBATIM USES_TERMINAL WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/../..
  COMMAND ${CMAKE_COMMAND} -E env ${environment} ${MLXCEL_MAKE} install BUILD=${MLXCEL_BUILD} PREFIX=${staged}
  # A wheel holds no links.
  COMMAND ${CMAKE_COMMAND} -E copy ${staged}/lib/libmlxcel.so ${PROJECT_BINARY_DIR}/libmlxcel.so)

install(PROGRAMS ${staged}/bin/mlxcel-run ${staged}/bin/mlxcel-compile DESTINATION mlxcel/bin)
install(PROGRAMS ${PROJECT_BINARY_DIR}/libmlxcel.so DESTINATION mlxcel/lib)
install(DIRECTORY ${staged}/share/doc/mlxcel/licences DESTINATION mlxcel)
