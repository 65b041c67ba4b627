/* resolver.h: lookups through the node's resolvers, and a record of the addresses that the guest was
 * given. */
#pragma once

#include <ares.h>

#include "gateway/gateway.h"

DEFINE_CLEANUP(ares_dns_record_t *, ares_dns_record_destroy)
#define auto_dns auto_cleanup(ares_dns_record_destroyp)

/* Points the lookups at the resolvers of the current configuration. */
int resolver_configure(Gateway *gateway);

/* Looks a name up while the task waits. The caller must have judged the name. Returns the response, or
 * NULL. */
ares_dns_record_t *resolver_query(Gateway *gateway, const char *name, ares_dns_rec_type_t type);

/* Notes that the guest was given these addresses for the name. */
void resolver_remember(Gateway *gateway, const char *name, const ares_dns_record_t *response);

/* Gives the target a name that the guest has looked up for its address, if there is one. It prefers the
 * latest name that is allowed for any protocol, and otherwise takes the latest. */
void resolver_recall(const Gateway *gateway, Target *target);
