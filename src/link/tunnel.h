/* tunnel.h: the daemons' way to a rack's database. They have no network, so they connect to a Unix socket
 * here, and each connection is carried to the server over TLS, with the certificate of the caller's
 * own role. */
#pragma once

#include "link/link.h"

void tunnel_serve(Link *link, int fd);

/* Ends them all, so that the daemons connect again, to the server that is in use now. */
void tunnels_cut(Link *link);
