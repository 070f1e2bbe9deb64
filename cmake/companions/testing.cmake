# minicnn::testing: the layer test kit and the textbook operators.
minicnn_sources(testing_sources framework/testing)
minicnn_library(minicnn_testing ${testing_sources})
target_link_libraries(minicnn_testing PUBLIC minicnn PRIVATE fmt::fmt)
