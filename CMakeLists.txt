cmake_minimum_required(VERSION 3.22)
project(minicnn VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A small, fast CNN framework in C++20")

option(MINICNN_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(MINICNN_BUILD_TOOLS "Build the minicnn command" ${PROJECT_IS_TOP_LEVEL})
option(MINICNN_INSTALL "Make the install and package targets" ${PROJECT_IS_TOP_LEVEL})
option(MINICNN_STRICT "Treat warnings as errors" OFF)
option(MINICNN_UNITY "Compile each folder as one file: a first build takes a third of the time" ON)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and the benchmarks" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(GNUInstallDirs)
include(cmake/targets.cmake)

find_package(xtensor REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

minicnn_sources(core_sources framework framework/base framework/data framework/kernels framework/training layers models)
minicnn_library(minicnn ${core_sources})
target_link_libraries(minicnn
  PUBLIC xtensor
  PRIVATE hwy::hwy OpenMP::OpenMP_CXX fmt::fmt ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Unoptimised SIMD wrappers are a hundred times slower, so kernels are optimised in every build type.
# Each includes itself once per instruction set, so it is compiled alone.
minicnn_sources(kernel_sources framework/kernels)
set(MINICNN_KERNEL_OPTIONS -O2 CACHE STRING "Compiler options for the kernels")
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "${MINICNN_KERNEL_OPTIONS}"
                            SKIP_UNITY_BUILD_INCLUSION ON)

# Targets that the core does not link.
foreach(companion images mpi onnx testing)
  include(cmake/companions/${companion}.cmake)
endforeach()

if(MINICNN_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tools/benchmarks)
endif()
if(MINICNN_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(MINICNN_INSTALL)
  include(cmake/install.cmake)
endif()
