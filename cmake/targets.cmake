# Headers sit beside their sources. Links give them the same <minicnn/...> names as once installed.
set(MINICNN_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${MINICNN_INCLUDE_DIR}/minicnn)
foreach(name framework layers models minicnn.hpp)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${MINICNN_INCLUDE_DIR}/minicnn/${name} SYMBOLIC)
endforeach()

# Sets `result` to the sources in the given folders and in their detail/ folders.
function(minicnn_sources result)
  set(patterns)
  foreach(folder ${ARGN})
    list(APPEND patterns ${folder}/*.cpp ${folder}/detail/*.cpp)
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# The settings of everything that is compiled here. Most of a file's time goes on xtensor's headers, hence unity.
function(minicnn_settings target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF
                        UNITY_BUILD ${MINICNN_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                         -Wold-style-cast -Wnon-virtual-dtor $<$<BOOL:${MINICNN_STRICT}>:-Werror>)
  # "omp simd" is only a hint, which Clang cannot follow for 128-bit sums or under a sanitizer.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
endfunction()

# An installed library. `minicnn_onnx` is known to users as `minicnn::onnx`.
function(minicnn_library target)
  string(REGEX REPLACE "^minicnn_" "" name ${target})
  add_library(${target} ${ARGN})
  add_library(minicnn::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN
                        POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL ""  # static and shared use the same objects
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${MINICNN_INCLUDE_DIR}>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  minicnn_settings(${target})
  if(MINICNN_INSTALL)
    install(TARGETS ${target} EXPORT minicnn-targets)
  else()
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)  # a parent project builds only what it links
  endif()
endfunction()
