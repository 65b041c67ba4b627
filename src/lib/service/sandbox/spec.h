/* spec.h: what a create asks for. Each API, and the builder, translates its request into one of these. */
#pragma once

#include "lib/model/sandbox.h"
#include "lib/service/service.h"

/* Everything in it is borrowed, and anything but the kind and the origin may be left out. */
typedef struct SandboxSpec {
        SandboxKind kind;

        /* The origin: a template by its reference, or a checkpoint. With a manifest, the template and its
         * digest are only recorded, and nothing is looked up. */
        const char *template;
        Uuid checkpoint;
        json_t *manifest;
        const char *template_digest;

        const char *name;
        json_t *env, *metadata;
        json_t *resources; /* vcpu, memory_mib, disk_mib and max_processes. The template gives the rest. */
        json_t *volumes;   /* The mounts that are wanted: see volume/mounts.h. */

        /* Without these two, a sandbox gets its template's or else the default. */
        json_t *network_policy, *auto_lifecycle;
        json_t *e2b_network, *lifetime;

        const char *node; /* Where it must run: an operator's choice, or the node of a fork's parent. */
        bool skips_warm_pool;

        json_t *owned;         /* The documents that were made for this spec. */
        bool is_out_of_memory; /* One of them could not be made, so a create must fail. */
} SandboxSpec;

void spec_done(SandboxSpec *spec);
#define auto_spec auto_cleanup(spec_done)

/* Consumes a new document, which then lives as long as the spec, and returns it. */
json_t *spec_own(SandboxSpec *spec, json_t *document);

/* Fills in the spec from a document whose fields are named as the spec's are, and whose types a schema has
 * checked: template, name, env, metadata, resources, network_policy, auto_lifecycle, node_id and
 * use_warm_pool. idle_timeout and idle_action may stand for auto_lifecycle. This checks what a schema cannot,
 * and a fault names the field. The document must outlive the spec. */
int spec_decode(Caller *caller, json_t *document, SandboxSpec *spec);
