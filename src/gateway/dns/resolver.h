/* resolver.h: lookups through the node's resolvers, for tasks, and a memory of the addresses that they gave.
 */
#pragma once

#include <ares.h>

#include "gateway/gateway.h"

DEFINE_CLEANUP(ares_dns_record_t *, ares_dns_record_destroy)
#define auto_dns auto_cleanup(ares_dns_record_destroyp)

/* Follows the config's resolvers. */
int resolver_configure(Gateway *gateway);

/* The query is made here, so that nothing of a guest's leaves but the name and the type. The caller has
 * judged the name. Returns the response, or NULL. */
ares_dns_record_t *resolver_query(Gateway *gateway, const char *name, ares_dns_rec_type_t type);

/* Notes that the guest was given these addresses for the name. */
void resolver_remember(Gateway *gateway, const char *name, const ares_dns_record_t *response);

/* Gives the target a name that the guest looked up for its address, if there is one: the latest that can be
 * reached without HTTP, or else the latest. */
void resolver_recall(const Gateway *gateway, Target *target);
