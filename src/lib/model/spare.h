/* spare.h: the stages of a spare, which is a VM that space-worker makes ready before anyone asks for it. A
 * create takes a spare's row, and the spare's ID becomes the sandbox's. */
#pragma once

typedef enum SpareStage {
        SPARE_STARTING = 1,

        /* A create may take a spare in any of these three. Each leaves it less to do than the one before. */
        SPARE_PRESTARTED, /* The VMM waits in its jail and its namespace, with a snapshot's files at hand. */
        SPARE_RESTORED,   /* The guest is loaded and paused, and the template's processes are frozen. */
        SPARE_ACTIVE,     /* The guest has no such processes, and has its identity, clock and entropy. */

        SPARE_RETIRED, /* The worker is removing it. */
} SpareStage;

/* 0 for an unknown name. */
SpareStage spare_stage_parse(const char *name);
const char *spare_stage_name(SpareStage stage);
