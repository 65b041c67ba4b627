/* list.h: what the commands on any collection do. */
#pragma once

#include "spacectl/cli/options.h"
#include "spacectl/cli/output.h"

/* As a table, or as one JSON array. */
void list_print(const Options *options, const json_t *items, const Column *columns);

/* Prints all pages of a collection. */
int list_collection(Api *api, const Options *options, const Collection *collection, const Column *columns);

/* Without --json, prints one field of the new item. A body of NULL is taken for a lack of memory. */
int create_item(Api *api, const Options *options, const Collection *collection, const json_t *body,
                const char *shown);

/* Deletes what each argument names, and goes on after a failure. */
int remove_items(Api *api, const Options *options, const Collection *collection);
