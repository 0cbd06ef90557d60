#pragma once

#include "drivers/gpu/compat/cuda_runtime.h"
