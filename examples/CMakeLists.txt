# One program per file.
file(GLOB example_sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE minicnn::minicnn)
  minicnn_warnings(${name})
endforeach()
