/* network_policy.h: the rules for network policies, profiles and egress settings that their schemas cannot
 * express. Each function checks a document and puts it in its one spelling, with defaults filled in and
 * domains in lower case. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

#define CREDENTIAL_HOSTS_KIB 16 /* The most that one credential's hosts may take, as JSON. */

/* The most rules with methods or a path in one list. Each request is compared with all of them, and each of
 * them with all of a ceiling's. */
#define REQUEST_RULES_MAX 256

int network_policy_normalize(json_t *policy, Fault *fault);
int egress_profile_normalize(json_t *profile, Fault *fault);

/* The name is the ceiling's place in the request, for error messages. */
int network_ceiling_normalize(json_t *ceiling, const char *name, Fault *fault);

/* Normalizing puts some rules in a form that is only for storage: see RULE_WRAPPER. This returns a copy of
 * any document with the policies, ceilings and profiles within it as users write them, or NULL for NULL. */
json_t *network_rules_render(const json_t *document);

/* The same, in place. */
void network_rules_unwrap(json_t *document);

/* Takes the settings of the node, or of an organization. */
int egress_settings_normalize(json_t *settings, Fault *fault);

/* Takes a credential's hosts, which may be NULL. */
int credential_hosts_normalize(json_t *hosts, Fault *fault);

bool is_domain(const char *text);

/* A wildcard may be as broad as *.com. */
bool is_domain_or_wildcard(const char *name);

/* Whether policies are forbidden to set the header. Its name must be in lower case. */
bool is_reserved_header(const char *name);
