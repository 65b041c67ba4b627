/* standby.h: on the database's node, commits wait for the standby while that keeps up, and not while it is
 * away.
 */
#pragma once

#include "lib/db/connection.h"
#include "link/link.h"

void standby_supervise(const Link *link, Connection *primary);
