cmake_minimum_required(VERSION 3.22)
project(own_layer CXX)

find_package(minicnn REQUIRED)
find_package(GTest REQUIRED)

add_executable(my_test my_test.cpp)
target_link_libraries(my_test PRIVATE minicnn::testing GTest::gtest_main)
