cmake_minimum_required(VERSION 3.13)
project(shapes C)

add_library(shapes SHARED shapes.c)
set_target_properties(shapes PROPERTIES VERSION 1.2 SOVERSION 1 C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY lib)
add_library(units STATIC units.c)

add_executable(program main.c)
target_link_libraries(program shapes units)
target_link_options(program PRIVATE -u units)
