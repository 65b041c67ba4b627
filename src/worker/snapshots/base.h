/* base.h: base snapshots. A base is a template that has been booted, warmed up and frozen, so that a create
 * restores it and does not boot. There is one for each template and shape that the node has been
 * asked for. */
#pragma once

#include "worker/vmm/vm.h"

typedef struct BaseKey {
        const char *digest;
        const json_t *manifest;
        Shape shape;
        bool has_volume_slots;
} BaseKey;

/* Gives the base, after building it if need be. Its disk may be smaller than the shape's, never larger. */
int base_acquire(Worker *worker, const Driver *driver, const BaseKey *wanted, Snapshot *base, Fault *fault);

/* Gives a snapshot with which the one that the sandbox is about to restore may share memory, or an empty ID.
 * The VMM can read all of it, so it is only ever a base of the sandbox's template, or the capture that the
 * sandbox was created from. */
int base_behind(Worker *worker, const Sandbox *sandbox, const Snapshot *snapshot, Uuid *ret);

/* Takes a base out of use, so that the next create builds another. */
int base_retire(Worker *worker, const Snapshot *base);

/* Removes the bases that are retired, out of date or least used, unless a VM still maps them. At the worker's
 * start, it also removes those that an earlier worker left half built. */
int base_collect(Worker *worker, bool at_start);
