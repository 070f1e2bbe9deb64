# minicnn::testing: the layer test kit and the textbook operators. It needs no test library.
find_package(Threads REQUIRED)
minicnn_sources(testing_sources framework/testing)
minicnn_library(minicnn_testing ${testing_sources})
target_link_libraries(minicnn_testing PUBLIC minicnn PRIVATE fmt::fmt $<BUILD_INTERFACE:Threads::Threads>)
