/* migrate.h: applies the migrations that the database lacks, in order, all or none. */
#pragma once

#include "lib/db/db.h"

/* Logs its own failure. Versions that a newer release applied are left as they are. */
int migrate(Db *db);
