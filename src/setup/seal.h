/* seal.h: sealing the secrets that an older release stored in the clear. */
#pragma once

#include "lib/db/db.h"

/* Call it only once this node has kept the running release. It waits for the other nodes of a rack to do so
 * too, and returns when nothing is left in the clear. It logs its failures. */
int seal_stored_secrets(Db *db);
