/* migrate.h: brings the database up to this release. */
#pragma once

#include "lib/db/db.h"

/* Applies the migrations that the database lacks and then the schema, all or nothing. What a later release
 * has applied is left as it is. Logs its own failure. */
int migrate(Db *db);
