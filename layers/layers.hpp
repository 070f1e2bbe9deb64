// Every built-in layer.
#pragma once

#include <minicnn/layers/activations.hpp>
#include <minicnn/layers/adaptive_pool2d.hpp>
#include <minicnn/layers/avg_pool2d.hpp>
#include <minicnn/layers/batch_norm.hpp>
#include <minicnn/layers/conv2d.hpp>
#include <minicnn/layers/conv_transpose2d.hpp>
#include <minicnn/layers/dropout.hpp>
#include <minicnn/layers/flatten.hpp>
#include <minicnn/layers/global_pool2d.hpp>
#include <minicnn/layers/identity.hpp>
#include <minicnn/layers/lambda.hpp>
#include <minicnn/layers/layers1d.hpp>
#include <minicnn/layers/linear.hpp>
#include <minicnn/layers/max_pool2d.hpp>
#include <minicnn/layers/max_unpool2d.hpp>
#include <minicnn/layers/pool2d.hpp>
#include <minicnn/layers/pooling_functions.hpp>
#include <minicnn/layers/rearranging.hpp>
#include <minicnn/layers/relu.hpp>
#include <minicnn/layers/scaling.hpp>
#include <minicnn/layers/sliding2d.hpp>
#include <minicnn/layers/softmax.hpp>
#include <minicnn/layers/upsample2d.hpp>
