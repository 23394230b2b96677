cmake_minimum_required(VERSION 3.23)
project(ask LANGUAGES CXX)

find_package(mlxcel 0.1 REQUIRED)
add_executable(ask Ask.cpp)
target_link_libraries(ask PRIVATE mlxcel::mlxcel)
