# minicnn::images: the PNG and JPEG decoder.
option(MINICNN_WITH_IMAGES "Build minicnn::images if libpng, libjpeg and libexif are found" ON)
if(NOT MINICNN_WITH_IMAGES)
  return()
endif()

find_package(PNG 1.6.32 QUIET)
find_package(JPEG QUIET)
find_library(EXIF_LIBRARY exif)
find_path(EXIF_INCLUDE_DIR libexif/exif-data.h)
if(NOT (PNG_FOUND AND JPEG_FOUND AND EXIF_LIBRARY AND EXIF_INCLUDE_DIR))
  message(STATUS "minicnn::images is left out: it needs libpng, libjpeg and libexif")
  return()
endif()

minicnn_sources(image_sources framework/data/images)
minicnn_library(minicnn_images ${image_sources})
target_include_directories(minicnn_images SYSTEM PRIVATE ${PNG_INCLUDE_DIRS} ${JPEG_INCLUDE_DIRS} ${EXIF_INCLUDE_DIR})
# By their paths, so that the installed package need not find them again for users who do not link this target.
target_link_libraries(minicnn_images PUBLIC minicnn PRIVATE fmt::fmt ${PNG_LIBRARIES} ${JPEG_LIBRARIES} ${EXIF_LIBRARY})
