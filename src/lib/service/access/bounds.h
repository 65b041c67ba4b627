/* bounds.h: the bounds of a key, and what they allow. Nothing here asks the database.
 *
 * A key's bounds are stored as the API shows them: a document that has every field of the schema "Bounds".
 * What holds for a minted key, and for its sandboxes, is the narrowest of its own bounds and those of each
 * key that it descends from. So a minted key never exceeds its parent, whatever is later done to either. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

/* In a list of templates, secrets or volumes, this stands for all of the organization's. */
#define ANY_ITEM "*"

typedef enum BoundLimit {
        BOUND_SANDBOXES,
        BOUND_VCPU,
        BOUND_MEMORY,
        BOUND_DISK,
        BOUND_LIFETIME,
        BOUND_LIMITS,
} BoundLimit;

typedef enum BoundList {
        BOUND_TEMPLATES, /* By name. The other two are by ID. */
        BOUND_SECRETS,
        BOUND_VOLUMES,
        BOUND_LISTS,
} BoundList;

/* The bounds that are in force for a key or a sandbox. Zero-initialised, they allow nothing. */
typedef struct Bounds {
        int64_t most[BOUND_LIMITS];
        json_t *lists[BOUND_LISTS];
        json_t *ceilings; /* The network bound of each key, the oldest key's first. Empty if there is no
                             bound. */
        bool allows_public_ports;
} Bounds;

void bounds_done(Bounds *bounds);
#define auto_bounds auto_cleanup(bounds_done)

/* Takes the documents of a lineage, the oldest key's first, as the schema's bounds_of() gives them. With NULL
 * the result allows everything. */
int bounds_combine(const json_t *documents, Bounds *bounds);

static inline bool bounds_are_set(const Bounds *bounds) {
        return json_array_size(bounds->ceilings) > 0;
}

/* As a document, whose "network" is that of the youngest key. */
json_t *bounds_to_json(const Bounds *bounds);

/* Fills in what a new key's document leaves out: from its parent's bounds if that has any, and otherwise with
 * the set that is safe for an agent, whose templates are the given stock ones. */
int bounds_complete(json_t *document, const Bounds *parent, const json_t *stock_templates);

/* The field that holds the list. */
const char *bound_list_name(BoundList list);

/* Each of the rest fails with a fault whose detail "bound" names the bound that stands in the way. */

int bounds_check_limit(const Bounds *bounds, BoundLimit limit, int64_t wanted, Fault *fault);

/* shown is how the caller named the item. The item itself is NULL if there is none of that name. */
int bounds_check_item(const Bounds *bounds, BoundList list, const char *item, const char *shown,
                      Fault *fault);

/* Checks a policy's egress rules. profiles has, by name, those that the policy or a ceiling names. */
int bounds_check_network(const Bounds *bounds, const json_t *policy, const json_t *profiles, Fault *fault);

/* Checks the fields that a document has. */
int bounds_check_document(const Bounds *bounds, const json_t *document, const json_t *profiles, Fault *fault);

int bounds_refuse_public_port(Fault *fault);
int refuse_past_bound(Fault *fault, const char *bound, const char *why);
