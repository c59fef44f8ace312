# Each way of building for the device that is present. None asks for PTX, except `as_ptx`.
cmake_minimum_required(VERSION 3.27)
project(native LANGUAGES CUDA)
enable_testing()

if(NOT CMAKE_CUDA_ARCHITECTURES_NATIVE STREQUAL "86-real")
  message(FATAL_ERROR "CMake did not find Cutover's device, but: ${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
endif()

function(add_program name)
  add_executable(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_program(plain whole.cu)

add_program(debug whole.cu)
target_compile_options(debug PRIVATE -G "SHELL:-Werror all-warnings")

add_program(separable main.cu term.cu)
set_target_properties(separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

# With `native`, CMake would leave out the optimisation.
add_program(lto main.cu term.cu)
set_target_properties(lto PROPERTIES
  CUDA_SEPARABLE_COMPILATION ON INTERPROCEDURAL_OPTIMIZATION ON CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES_NATIVE})

# Given a file, the program runs the kernel in that.
foreach(kind IN ITEMS cubin ptx)
  string(TOUPPER ${kind} property)
  add_library(as_${kind} OBJECT whole.cu)
  set_target_properties(as_${kind} PROPERTIES CUDA_${property}_COMPILATION ON)
  add_test(NAME as_${kind} COMMAND plain $<TARGET_OBJECTS:as_${kind}>)
endforeach()
