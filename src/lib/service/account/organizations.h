/* organizations.h: organizations and their limits. These functions reach any organization, so a caller must
 * be authorized as the operator before it is given one that is not its own. */
#pragma once

#include "lib/service/page.h"

/* `space-setup admin-key` makes its keys in the organization of this name, which is therefore never
 * suspended. */
#define RECOVERY_ORGANIZATION "default"

/* A member that is NULL is left as it is, or gets its default in a new organization. */
typedef struct OrganizationFields {
        const char *name;
        const json_t *secret_arns; /* Patterns, as in lib/aws/arn.h. */
} OrganizationFields;

int organization_create(Caller *caller, const OrganizationFields *fields, json_t **row);
int organization_load(Caller *caller, const Uuid *id, json_t **row);

/* Returns once no gateway has a secret whose ARN is no longer allowed. */
int organization_update(Caller *caller, const Uuid *id, const OrganizationFields *fields, json_t **row);

/* BY_ID. */
int organizations_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* Fails unless the organization exists, and blames the field organization_id. */
int organization_require(Caller *caller, const Uuid *id);

/* Both give the organization's "limits" (its quotas and its rate of requests), and how much of each quota is
 * "used". admit() and the router enforce them. */
int organization_load_limits(Caller *caller, const Uuid *id, json_t **row);
int organization_replace_limits(Caller *caller, const Uuid *id, const json_t *limits, json_t **row);
