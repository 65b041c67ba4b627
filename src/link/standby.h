/* standby.h: on the database's node, makes commits wait for the standby while that keeps up, and not while it
 * is away. */
#pragma once

#include "lib/db/connection.h"
#include "link/link.h"

/* Is called after each poll of this node's own server, while that is the primary. */
void standby_supervise(const Link *link, Connection *primary);
