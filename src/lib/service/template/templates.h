/* templates.h: templates of an organization's own, and the operator's. Each build of one is a release that
 * never changes; tags move. */
#pragma once

#include "lib/service/service.h"

/* For queries: whose templates the caller may change. NULL is the operator. */
static inline const char *template_scope(const Caller *caller) {
        return caller->manages_shared ? NULL : organization_of(caller);
}

/* A row of releases, by name, alias or ID, with an optional ":tag" or "@sha256:" prefix of its digest. A
 * caller that manages the shared templates finds no organization's. */
int template_resolve(Caller *caller, const char *reference, json_t **row);

/* A row of custom_templates in the caller's scope, by name or ID. */
int template_load(Caller *caller, const char *name, json_t **row);

/* Returns 1 if it was made now. */
int template_ensure(Caller *caller, const char *name, json_t **row);

/* Its sandboxes run on. */
int template_delete(Caller *caller, const char *name);

int tags_check(Caller *caller, const json_t *tags);
int tags_assign(Caller *caller, const char *build, const json_t *tags);
int tags_remove(Caller *caller, const char *name, const json_t *tags);

/* resources may have vcpu, memory_mib and disk_mib. */
int build_create(Caller *caller, const json_t *template, const json_t *tags, const json_t *resources,
                 Uuid *ret);

/* With its template's name. */
int build_load(Caller *caller, const char *id, json_t **row);

/* builder/build.h describes the recipe. */
int build_start(Caller *caller, const char *id, const json_t *recipe);
