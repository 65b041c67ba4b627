/* fuzz.h: libFuzzer's entry point, and a check that no build turns off. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "lib/base/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition) {
        if (!condition)
                abort();
}
