/* settings.h: the operator's egress settings: a ceiling and default policies for the node and for each
 * organization, and the node's way out (its proxy, resolvers and trusted CAs). An organization of NULL means
 * the node. */
#pragma once

#include "lib/service/service.h"

/* The proxy's login is hidden in what this gives. */
int egress_settings_load(Caller *caller, const Uuid *organization, json_t **ret);

/* Returns once the gateways enforce the new settings, which it leaves as egress_settings_load() gives them.
 */
int egress_settings_replace(Caller *caller, const Uuid *organization, json_t *settings);

/* Adds the node's "proxy", "sealed_proxy" and "trusted_cas" to the parameters of a job that downloads, so
 * that the download takes the same way out as sandboxes' traffic. */
int egress_settings_add_uplink(Caller *caller, json_t *parameters);
