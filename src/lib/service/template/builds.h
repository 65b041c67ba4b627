/* builds.h: the builds of templates, and their logs. In the rows that these functions give, a build is
 * "waiting" until it has its recipe and while it is "queued" for a slot, "building" while space-builder runs
 * it, and then "ready" or "error". builder/build.h describes a recipe. */
#pragma once

#include "lib/service/page.h"

typedef struct NewBuild {
        const char *template; /* A name. The template is created if it is missing. */
        const json_t *tags;   /* These move to the build when it succeeds. */
        /* These may be NULL. */
        const char *description; /* Replaces the template's. */
        const json_t *resources; /* Any of vcpu, memory_mib and disk_mib. */
} NewBuild;

/* Adds a build that waits for build_start(), and gives its template's row. */
int build_prepare(Caller *caller, const NewBuild *build, json_t **template, Uuid *ret);

/* The same for a template that the caller has loaded. */
int build_create(Caller *caller, const json_t *template, const json_t *tags, const json_t *resources,
                 Uuid *ret);

/* It is safe to repeat with the same recipe. The caller must have loaded or created the build. */
int build_start(Caller *caller, const char *id, const json_t *recipe);

/* Adds a build and starts it, and gives its row. */
int build_submit(Caller *caller, const NewBuild *build, const json_t *recipe, json_t **row);

/* The same for the template of an image, unless it has a build that runs or has succeeded. Gives the ID. */
int build_submit_import(Caller *caller, const NewBuild *build, const char *image, const json_t *recipe,
                        Uuid *ret);

/* Finds a build of any template in the caller's scope. Its row has the template's "name". */
int build_load(Caller *caller, const char *id, json_t **row);

/* The same, but the build must be of the template with that name or ID. */
int build_load_of(Caller *caller, const char *template, const Uuid *id, json_t **row);

static inline bool build_has_ended(const json_t *build) {
        return STR_IN_SET(field_text(build, "state"), "ready", "error");
}

/* Cancels a build that runs, or deletes the release that it has become. */
int build_delete(Caller *caller, const char *template, const Uuid *id);

/* Each member is a list with commas between its items, one of which a build must have; or NULL. */
typedef struct BuildFilter {
        const char *states, *tags;
} BuildFilter;

/* BY_ID. A row has the build's "sizes", and the tags that point at it now as "current_tags". */
int builds_list(Caller *caller, const char *template, BuildFilter filter, const PageRequest *request,
                PageRows *ret);

/* These take a build's row. A line has a sequence, level, step, message and created_at. The list is
 * BY_SEQUENCE. Reading gives up to max lines that follow the sequence, and returns their number. */
int build_log_list(Caller *caller, const json_t *build, const PageRequest *request, PageRows *ret);
int build_log_read(Caller *caller, const json_t *build, int64_t sequence, int max, json_t **lines);
