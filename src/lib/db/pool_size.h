/* pool_size.h: how many connections a busy daemon keeps to the database. */
#pragma once

#include "lib/base/macro.h"

/* units/postgresql.conf allows for every pool at this many times its smallest size. */
#define POOL_GROWTH_MAX 4

/* Takes the size for a small machine, and returns that for this one. */
size_t db_pool_size(size_t smallest);
