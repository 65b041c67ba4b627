/* base.h: base snapshots: a template, booted and frozen, one for each shape. Every create restores one. */
#pragma once

#include "worker/vmm/vm.h"

typedef struct BaseKey {
        const char *digest;
        const json_t *manifest;
        Shape shape;
        bool has_volume_slots;
} BaseKey;

/* Returns its row, after building it if need be. Its disk may be smaller than the shape's, never larger. */
int base_acquire(Worker *worker, const Driver *driver, const BaseKey *wanted, json_t **row, Fault *fault);

/* For a manifest that has memory of its own, which stands in for a base. Returns 0 unless it fits the shape,
 * the VMM and the CPU. */
int base_find_capture(Worker *worker, const json_t *manifest, Shape shape, json_t **row);

/* The manifest of a template that this release ships, or NULL. */
json_t *shipped_template(const Worker *worker, const char *digest);

/* Makes sure that the pool has the manifest's image. */
int image_provide(Worker *worker, const json_t *manifest, Fault *fault);

int base_note_use(Worker *worker, const json_t *base);

/* Takes one out of use, so that the next create builds another. */
int base_retire(Worker *worker, const json_t *base);

/* Removes those that are retired, out of date or least used, unless a VM still maps them. At start, also
 * those that an earlier worker left half built. */
int base_collect(Worker *worker, bool at_start);
