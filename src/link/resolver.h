/* resolver.h: the addresses of the other nodes and of the database, which may be given by name.
 *
 * The last answer for each name is kept for as long as space-link runs, and the name is looked up again only
 * when its address has failed. So no call waits for DNS, and an outage of DNS cuts nobody off. */
#pragma once

#include "lib/base/text.h"
#include "link/link.h"

/* Gives the address to dial, as text. It waits for a lookup only if the name has never had an answer. */
int resolver_find(Link *link, const Endpoint *endpoint, Name *ret);

/* For an address that has not led to the right server. Looks the name up again, and goes on to its next
 * address. Returns true if resolver_find() now gives another. */
bool resolver_move_on(Link *link, const Endpoint *endpoint, const Name *failed);
