find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One program per file: framework/window_test.cpp is the target and the test `window_test`.
# Tests in a folder named after an optional target, such as onnx/, link it, or are left out with it.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source ${test_sources})
  set(optional_target)
  if(source MATCHES "/(onnx|images|mpi)/")
    set(optional_target minicnn::${CMAKE_MATCH_1})
    if(NOT TARGET ${optional_target})
      continue()
    endif()
  endif()
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE minicnn::testing ${optional_target} GTest::gmock_main rapidcheck hwy::hwy OpenMP::OpenMP_CXX)
  # The library does the work, and xtensor expressions compile several times faster unoptimised.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE MINICNN_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  minicnn_warnings(${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Shell scripts test the minicnn command, which they get as their argument, in a folder of their own.
if(TARGET minicnn_command)
  file(GLOB scripts CONFIGURE_DEPENDS tools/*_test.sh)
  foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    add_test(NAME ${name} COMMAND bash ${script} $<TARGET_FILE:minicnn_command>)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endif()
