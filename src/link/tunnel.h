/* tunnel.h: the daemons' way to a rack's database. They have no network, so they connect to a Unix socket
 * here. space-link logs in to the server as the caller's own role, and then carries the session's bytes.
 *
 * Its own polls come this way too, since libpq would read the whole bundle of CAs for each connection. They
 * give a server's number in place of the database's name. */
#pragma once

#include "link/link.h"

void tunnel_serve(Link *link, int fd);

/* Ends all but the polls', so that the daemons connect again, to the server that is in use now. */
void tunnels_cut(Link *link);
