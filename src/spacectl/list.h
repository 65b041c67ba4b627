/* list.h: what every "ls" command does. */
#pragma once

#include "options.h"
#include "output.h"

/* As a table, or as one JSON array. */
void list_print(const Options *options, const json_t *items, const Column *columns);

/* Prints all pages of a collection. */
int list_collection(Api *api, const Options *options, const Collection *collection, const Column *columns);
