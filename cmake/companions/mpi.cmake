# minicnn::mpi: data-parallel training under mpirun.
option(MINICNN_WITH_MPI "Build minicnn::mpi if MPI is found" ON)
if(NOT MINICNN_WITH_MPI)
  return()
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "minicnn::mpi is left out: it needs MPI")
  return()
endif()

minicnn_sources(mpi_sources framework/training/mpi)
minicnn_library(minicnn_mpi ${mpi_sources})
target_link_libraries(minicnn_mpi PUBLIC minicnn PRIVATE $<BUILD_INTERFACE:MPI::MPI_CXX>
                      INTERFACE "$<INSTALL_INTERFACE:${MPI_CXX_LIBRARIES}>")
