/* cpu.h: what this node's CPU is, as far as saved memory cares.
 *
 * A guest looks at its CPU once, when it boots, and its programs when they start. They then use what they
 * found, so memory can only run on a CPU that has all of it. The model does not settle that: steppings of one
 * model differ, and firmware or microcode can take a feature away. The model must be the same as well,
 * because a snapshot holds registers that only that model has. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/text.h"

/* The vendor, the family and the model. Every release stores and compares this very text. */
Name cpu_model(void);

/* The names of the instruction sets that the CPU has. */
json_t *cpu_features(void);

/* Returns one of the needed features that is not among those offered, or NULL. A snapshot from a release that
 * recorded no features needs none. */
const char *cpu_missing_feature(const json_t *needed, const json_t *offered);

/* True if the CPU shows vmx or svm. */
bool cpu_can_virtualize(void);
