/* So that C programs may write either <sporkle.h> or <sporkle/sporkle.h>. */
#pragma once

#include "sporkle/sporkle.h"
