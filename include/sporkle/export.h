#pragma once

/* Marks what the shared library exports. */
#define SPORKLE_API __attribute__((visibility("default")))
