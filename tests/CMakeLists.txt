find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# The program NAME_tests, from the files that match the patterns.
function(minicnn_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_UNPARSED_ARGUMENTS})
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE .)
  target_link_libraries(${name}_tests PRIVATE minicnn::testing GTest::gmock_main ${arg_LINK})
  # The library does the work, and xtensor expressions compile several times faster unoptimised.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_compile_definitions(${name}_tests PRIVATE MINICNN_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  minicnn_settings(${name}_tests)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
  add_test(NAME ${name}_tests COMMAND ${name}_tests)
endfunction()

minicnn_tests(kernel framework/kernels/*.cpp LINK rapidcheck hwy::hwy)
minicnn_tests(framework framework/*.cpp framework/data/*.cpp framework/testing/*.cpp framework/training/*.cpp
              LINK rapidcheck hwy::hwy OpenMP::OpenMP_CXX)
minicnn_tests(layer layers/*.cpp LINK rapidcheck hwy::hwy)
minicnn_tests(model models/*.cpp LINK rapidcheck hwy::hwy)
minicnn_tests(allocation models/allocation/*.cpp)  # replaces operator new
if(TARGET minicnn::images)
  minicnn_tests(image framework/data/images/*.cpp LINK minicnn::images)
endif()
if(TARGET minicnn::mpi)
  minicnn_tests(mpi framework/training/mpi/*.cpp LINK minicnn::mpi)
endif()
if(TARGET minicnn::onnx)
  minicnn_tests(onnx models/onnx/*.cpp LINK minicnn::onnx)
endif()

# Needs Clang, and -fsanitize=fuzzer-no-link on everything else: fuzz/run sets that up.
if(TARGET minicnn::onnx)
  add_executable(parser_fuzzer EXCLUDE_FROM_ALL fuzz/parser_fuzzer.cpp)
  target_link_libraries(parser_fuzzer PRIVATE minicnn::onnx -fsanitize=fuzzer)
  minicnn_settings(parser_fuzzer)
endif()

# Shell scripts test the minicnn command, which they get as their argument, in a folder of their own.
if(TARGET minicnn_command)
  file(GLOB scripts CONFIGURE_DEPENDS tools/*_test.sh)
  foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    add_test(NAME ${name} COMMAND bash ${script} $<TARGET_FILE:minicnn_command>)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endif()
