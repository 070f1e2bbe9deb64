// Everything in the core library. The optional targets have headers of their own.
#pragma once

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/data/formats.hpp>
#include <minicnn/framework/data/npy.hpp>
#include <minicnn/framework/data/open_data.hpp>
#include <minicnn/framework/data/safetensors.hpp>
#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/profile.hpp>
#include <minicnn/framework/training/progress_bar.hpp>
#include <minicnn/framework/training/training.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/explain.hpp>
#include <minicnn/models/layer_types.hpp>
#include <minicnn/models/model_file.hpp>
#include <minicnn/models/networks.hpp>
#include <minicnn/models/parallel.hpp>
#include <minicnn/models/predictor.hpp>
#include <minicnn/models/reports.hpp>
#include <minicnn/models/sequential.hpp>
#include <minicnn/models/summary.hpp>
#include <minicnn/models/trainer.hpp>
