/* new_sandbox.h: a sandbox whose row is about to be inserted. Only create.c and quick_create.c include this.
 */
#pragma once

#include "lib/model/operation.h"
#include "lib/service/sandbox/within_bounds.h"

typedef struct NewSandbox {
        SandboxSpec spec; /* With its origin resolved. */
        Uuid id, node, operation;
        Creator creator;
        Shape shape;
        json_t *mounts; /* The column "volumes". */
} NewSandbox;

/* The given spec keeps what it owns, and must outlive the new sandbox. */
NewSandbox new_sandbox_begin(const SandboxSpec *given, Uuid operation);
void new_sandbox_done(NewSandbox *sandbox);
#define auto_new_sandbox auto_cleanup(new_sandbox_done)

/* These three give the arguments of the schema's add_sandbox(). The first is its row as JSON. */
json_t *new_sandbox_to_json(const Caller *caller, const NewSandbox *sandbox);
const char *spare_stages_for(const SandboxSpec *spec);
bool spec_needs_activation(const SandboxSpec *spec);

/* Tries to make the sandbox in one round trip to the database. Returns 1 and its create, or 0 if it has
 * changed nothing, which leaves the create to the transaction. */
int quick_create(Caller *caller, const SandboxSpec *spec, Operation *operation);
