include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/minicnn)
install(FILES minicnn.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/minicnn)
install(DIRECTORY framework layers models DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/minicnn
        FILES_MATCHING PATTERN *.hpp PATTERN detail EXCLUDE PATTERN kernels EXCLUDE)
install(EXPORT minicnn-targets NAMESPACE minicnn:: DESTINATION ${package_dir})

configure_package_config_file(cmake/minicnn-config.cmake.in minicnn-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(minicnn-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/minicnn-config.cmake ${PROJECT_BINARY_DIR}/minicnn-config-version.cmake
        DESTINATION ${package_dir})
