// ONNX in both directions. Link the target minicnn::onnx.
#pragma once

#include <minicnn/models/model_file.hpp>

namespace minicnn {

/// Turns a graph with one input and one output into ordinary, trainable layers, for batches of any size.
/// An error lists every node that cannot be converted.
///
/// Nodes such as Slice and Reshape are resolved for one shape of a sample: the file's, or `sample` (without the batch
/// axis) if that has as many axes. Where the file leaves sizes free, it is needed only if the layers depend on them.
ModelFile import_onnx(const std::filesystem::path& path, const Shape& sample = {});

/// Writes the model as it runs in inference, for any number of samples of the shape `info.input`.
/// The file is replaced atomically.
void export_onnx(const Layer& model, const std::filesystem::path& path, const ModelInfo& info);

}  // namespace minicnn
