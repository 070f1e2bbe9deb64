// Calls into each optional target, so that all of them and their dependencies must link and load.
#include <minicnn/framework/data/images/read_image.hpp>
#include <minicnn/framework/testing/check_layer.hpp>
#include <minicnn/framework/training/mpi/mpi_cluster.hpp>
#include <minicnn/minicnn.hpp>
#include <minicnn/models/onnx/onnx.hpp>

namespace nn = minicnn;

// Takes a picture, and the path of a file to write.
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const nn::MpiCluster cluster;
  const nn::Image picture = nn::read_image(argv[1]);
  nn::export_onnx(nn::Conv2D(1, 2, 3), argv[2], {.input = {1, 4, 5}});
  const bool sound = static_cast<bool>(nn::testing::check_layer(nn::import_onnx(argv[2]).model, {2, 1, 4, 5}));
  return sound && cluster.size() == 1 && !picture.pixels.empty() ? 0 : 1;
}
