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
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_CONTACT "The minicnn maintainers")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libxtensor-dev, libhwy-dev, libfmt-dev, zlib1g-dev")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libonnx-dev, libprotobuf-dev, libpng-dev, libjpeg-dev, libexif-dev")
  include(CPack)
endif()
