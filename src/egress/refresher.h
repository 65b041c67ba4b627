/* refresher.h: keeps the secrets from AWS Secrets Manager fresh. src/schema/aws-secrets.sql says which are
 * due, space-secrets fetches them, and a trigger tells each node's gateways of a new value. */
#pragma once

#include "egress/egress.h"

int refresher_start(Egress *egress);

/* Has it look for secrets that are due. */
void refresher_poke(Egress *egress);
