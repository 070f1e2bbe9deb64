find_package(benchmark REQUIRED)

add_executable(minicnn_benchmark benchmark.cpp)
set_target_properties(minicnn_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(minicnn_benchmark PRIVATE minicnn benchmark::benchmark)
minicnn_settings(minicnn_benchmark)
