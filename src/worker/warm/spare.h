/* spare.h: the life of one spare VM, from its start until a create takes it or it is removed.
 * lib/model/spare.h says what its stages are.
 *
 * Invariant: nothing makes a sandbox a spare again. */
#pragma once

#include "lib/model/spare.h"
#include "worker/vmm/vm.h"

/* A kind of spare. One of an operator's warm pool has a pool, and any other has a snapshot. */
typedef struct SpareSpec {
        json_t *row; /* Owns the texts and the manifest. */
        const char *digest;
        Shape shape;
        SpareStage stage; /* The one in which it waits. */
        const char *pool;
        const json_t *manifest; /* A prestarted VMM has none. */
        Snapshot snapshot;
} SpareSpec;

void spare_spec_done(SpareSpec *spec);
bool spare_spec_equal(const SpareSpec *a, const SpareSpec *b);

typedef enum SpareStatus {
        SPARE_IS_PREPARING,
        SPARE_IS_READY,
        SPARE_HAS_FAILED,
} SpareStatus;

typedef struct Spare {
        LIST_ENTRY(Spare) link;
        Vm vm;
        Task *task;
        SpareSpec spec;
        SpareStatus status;
        Uuid snapshot; /* Empty until it has been found. */
        bool is_taken, is_dismissed;
        usec_t ready_at;     /* On the monotonic clock. */
        usec_t clock_offset; /* How far the wall clock was ahead of the monotonic one at its start. */
} Spare;

int spare_start(Worker *worker, const SpareSpec *spec);

/* Has the spare removed, unless a create takes it first. */
void spare_dismiss(Spare *spare);

/* If the VM's machine was a spare, gives the VM the descriptors that the spare had open, and returns true. */
bool spare_hand_over(Vm *vm);

/* Removes the spares that an earlier worker left. */
int spares_remove_retired(Worker *worker);
