/* catalog.h: the templates that a caller can create a sandbox from: their organization's, the shared ones and
 * the stock ones. Where names are equal, the first of these hides the others. */
#pragma once

#include "lib/service/page.h"

/* An entry has a template's name, aliases, description, defaults, organization_id and times, and its tagged
 * "releases", newest first, each with the "bases" (snapshots) that its sandboxes start from. The list is
 * BY_NAME. An entry is found by its name or an alias. */
int catalog_list(Caller *caller, const PageRequest *request, PageRows *ret);
int catalog_find(Caller *caller, const char *name, json_t **entry);

/* A summary has a template's row, its best "build" (id, state and sizes), the number of its "builds", and how
 * often the organization has made a sandbox from it and when last ("spawns", "spawned_at").
 *
 * The list is BY_ID, and leaves out the stock templates and those that were saved from a sandbox. A summary
 * is found by its name, its ID or an alias. That of a stock template has only a name, times and a build. */
int catalog_list_summaries(Caller *caller, const PageRequest *request, PageRows *ret);
int catalog_find_summary(Caller *caller, const char *name, json_t **summary);
