/* list.h: what every "ls" command does. */
#pragma once

#include "options.h"
#include "output.h"

/* Prints all pages of a collection, as a table or as one JSON array. */
int list_collection(Api *api, const Options *options, const Collection *collection, const Column *columns);
