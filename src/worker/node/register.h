/* register.h: what this node is and has: its ID, its capacity, and the kit and templates of its release. */
#pragma once

#include "worker/worker.h"

typedef struct Hardware {
        bool virtualization; /* The CPU shows vmx or svm. */
        bool kvm;
} Hardware;

/* Fills in the worker, and writes the node's row and its templates. Logs its own failure. Returns the key of
 * the advisory lock that shows this node's worker to be alive. */
int node_register(Worker *worker, Hardware *ret_hardware);
