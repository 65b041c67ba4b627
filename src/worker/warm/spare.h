/* spare.h: a VM that is made ready before anyone asks for it. A create takes its row, and its ID becomes the
 * sandbox's.
 *
 *   prestarted  The VMM waits in its jail and its namespace, with a snapshot's files at hand.
 *   restored    The guest runs, and the template's processes are still frozen.
 *   active      The guest has no such processes, and has its identity, clock and entropy already.
 *
 * Invariant: nothing makes a sandbox a spare again. */
#pragma once

#include "worker/vmm/vm.h"

typedef struct Spare {
        LIST_ENTRY(Spare) link;
        Vm vm;
        Task *task;
        json_t *order;
        enum {
                SPARE_STARTING,
                SPARE_READY,
                SPARE_FAILED
        } state;
        bool is_taken, is_dismissed;
        usec_t ready_at,
                clock_offset; /* On the monotonic clock, and how far the wall clock was ahead of it. */
} Spare;

/* An order has a key, a digest and a shape; and either a pool with a manifest, or a snapshot to prestart. */
int spare_start(Worker *worker, const json_t *order);

/* Removes it, unless a create is faster. */
void spare_dismiss(Spare *spare);

/* If the machine was a spare, gives the VM what that had open. */
bool spare_hand_over(Vm *vm);

/* Removes those that an earlier worker left. */
int spares_remove_retired(Worker *worker);
