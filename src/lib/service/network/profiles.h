/* profiles.h: egress profiles: the operator's named lists of destinations, which any network policy can
 * include. A row has the "name" and the "profile". */
#pragma once

#include "lib/service/page.h"

/* BY_NAME. */
int egress_profiles_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* Creates or replaces a profile, and returns once the gateways enforce it. It is normalized in place. */
int egress_profile_put(Caller *caller, const char *name, json_t *profile, json_t **row);

/* What names a profile: a sandbox's policy, a key's ceiling, an organization's settings, or with all three
 * empty the node's settings. */
typedef struct ProfileUse {
        Uuid sandbox, key, organization;
} ProfileUse;

/* If something names the profile, this returns -EBUSY and one such use. */
int egress_profile_delete(Caller *caller, const char *name, ProfileUse *ret_use);
