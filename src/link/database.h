/* database.h: the daemons have no network, so they connect to a socket here. Each is carried to the database
 * over TLS, with the certificate of its own role. */
#pragma once

#include "link/link.h"

void database_serve(Link *link, int fd);
void database_cut_tunnels(Link *link);
