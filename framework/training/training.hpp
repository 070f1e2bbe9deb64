// Losses, optimizers and schedules.
#pragma once

#include <minicnn/framework/training/losses.hpp>
#include <minicnn/framework/training/optimizers.hpp>
#include <minicnn/framework/training/schedules.hpp>
