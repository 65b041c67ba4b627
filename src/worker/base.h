/* base.h: base snapshots: a template, booted and frozen, one for each shape. Every create restores one. */
#pragma once

#include "worker/vm.h"

/* Returns its row, after building it if need be. Its disk may be smaller than the shape's, never larger. */
int base_acquire(Worker *worker, const Driver *driver, const char *template_digest, Shape shape, json_t **row,
                 Fault *fault);

/* Takes one out of use, so that the next create builds another. */
int base_retire(Worker *worker, const json_t *base);

/* Removes those that are retired, out of date or least used, unless a VM still maps them. At start, also
 * those that an earlier worker left half built. */
int base_collect(Worker *worker, bool at_start);
