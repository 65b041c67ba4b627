/* listing.h: lists of sandboxes, and what can be read about one beside its row. The rows of a list decode as
 * sandboxes that have only what SANDBOX_SUMMARY selects. */
#pragma once

#include "lib/service/sandbox/sandboxes.h"

/* The newest first. */
int sandboxes_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* One sandbox, as a list has it. */
int sandbox_describe(Caller *caller, const Uuid *id, Sandbox *sandbox);

/* For a sandbox from either of those: its node_state, is_stored and last_stored_at. NULL outside a rack. */
static inline json_t *sandbox_in_rack(const Sandbox *sandbox) {
        return field(sandbox->row, "in_rack");
}

typedef struct SandboxFilter {
        bool wants_awake, wants_asleep; /* Asleep is paused, suspended or stopped, or on the way there. */
        const json_t *metadata;         /* Pairs that a sandbox must have. */
        const char *template;           /* May be NULL. */
        usec_t started_after;
        bool is_oldest_first;
} SandboxFilter;

/* With their queues, and without those that have failed or are to be deleted. */
int sandboxes_search(Caller *caller, const SandboxFilter *filter, const PageRequest *request, PageRows *ret);

/* Rows of sandbox_transitions, the oldest first. */
int sandbox_list_transitions(Caller *caller, const Uuid *id, const PageRequest *request, PageRows *ret);

/* What its gateway has counted. The row is NULL until the gateway has reported. */
int sandbox_load_network_counters(Caller *caller, const Sandbox *sandbox, json_t **row);
