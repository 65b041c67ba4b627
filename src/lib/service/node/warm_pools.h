/* warm_pools.h: warm pools, with which the operator says which VMs to keep ready. space-worker keeps them. A
 * row has the pool's settings, the "digest" and "manifest" of its template if that still exists, and how many
 * VMs are "ready". */
#pragma once

#include "lib/service/page.h"

typedef struct WarmPool {
        const char *name;
        const char *template; /* A reference, as template_resolve() takes it. */
        Uuid organization;    /* Whose template that is. If empty: a shared template, or else the caller's. */
        const json_t *resources; /* May be NULL. */
        int64_t size;
} WarmPool;

/* Checks the name and the resources. warm_pool_put() does this too. */
int warm_pool_check(const WarmPool *pool, Fault *fault);

/* Creates the pool, or replaces the one of its name. */
int warm_pool_put(Caller *caller, const WarmPool *pool, json_t **row);

/* BY_NAME. */
int warm_pools_list(Caller *caller, const PageRequest *request, PageRows *ret);

int warm_pool_delete(Caller *caller, const char *name);
