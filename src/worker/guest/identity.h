/* identity.h: what an activation tells a guest about who it is. */
#pragma once

#include "lib/model/sandbox.h"

/* Everything in it is borrowed. */
typedef struct GuestIdentity {
        const Uuid *id;
        const json_t *manifest;
        const char *user;
        Shape shape;
        int64_t max_processes;
        const Sandbox *tenant; /* Adds its environment and its volumes. NULL in a base snapshot or a spare. */
} GuestIdentity;

GuestIdentity identity_of_sandbox(const Sandbox *sandbox);
GuestIdentity identity_without_tenant(const Uuid *machine, const json_t *manifest, Shape shape);

/* The arguments of the agent's "activate" call that follow from it. */
json_t *identity_to_arguments(const GuestIdentity *identity);
