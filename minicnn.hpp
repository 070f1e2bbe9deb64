// Everything in the core library. The optional targets have headers of their own.
#pragma once

#include <minicnn/framework/base/threads.hpp>
#include <minicnn/framework/layer.hpp>
#include <minicnn/framework/profile.hpp>
#include <minicnn/framework/training/training.hpp>
#include <minicnn/layers/layers.hpp>
#include <minicnn/models/networks.hpp>
#include <minicnn/models/parallel.hpp>
#include <minicnn/models/predictor.hpp>
#include <minicnn/models/sequential.hpp>
#include <minicnn/models/summary.hpp>
