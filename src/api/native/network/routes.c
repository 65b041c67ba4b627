/* routes.c: the native routes for credentials, egress settings, the network log and policies in force. */
#include "api/native/routes.h"

#include "api/native/network/handlers.h"

#define SANDBOX "/sandboxes/{sandbox_id}"
#define CREDENTIAL "/credential-references/{credential_reference_id}"

/* clang-format off */
RouteTable credential_routes = {
        ROUTE("POST", "/credential-references", ACTION_CHANGE_SECRETS, handle_create_credential,
              .operation_id = "createCredentialReference",
              .summary = "Store a secret, which nothing gives back",
              .request = "CreateCredential", .status = 201, .response = "Credential",
              .tier = TIER_INCUBATING),
        ROUTE("GET", "/credential-references", ACTION_READ_SECRETS, handle_list_credentials,
              .operation_id = "listCredentialReferences", .summary = "List credentials, newest first",
              .status = 200, .response = "Credential", .tier = TIER_INCUBATING, .flags = ROUTE_PAGED),
        ROUTE("GET", CREDENTIAL, ACTION_READ_SECRETS, handle_get_credential,
              .operation_id = "getCredentialReference", .summary = "Get a credential, without its secret",
              .status = 200, .response = "Credential", .tier = TIER_INCUBATING),
        ROUTE("PATCH", CREDENTIAL, ACTION_CHANGE_SECRETS, handle_update_credential,
              .operation_id = "updateCredentialReference",
              .summary = "Rotate its secret, or change its hosts or rate limit",
              .request = "UpdateCredential", .status = 200, .response = "Credential",
              .tier = TIER_INCUBATING),
        ROUTE("DELETE", CREDENTIAL, ACTION_CHANGE_SECRETS, handle_delete_credential,
              .operation_id = "deleteCredentialReference",
              .summary = "Delete a credential that no policy uses",
              .status = 204, .tier = TIER_INCUBATING),
        NULL,
};

RouteTable network_routes = {
        ROUTE("GET", "/egress-profiles", ACTION_READ_BASICS, handle_list_profiles,
              .operation_id = "listEgressProfiles", .summary = "List the profiles that a policy can name",
              .status = 200, .response = "EgressProfile", .tier = TIER_INCUBATING, .flags = ROUTE_PAGED),
        ROUTE("GET", "/network-log", ACTION_READ_SANDBOXES, handle_list_organization_network_log,
              .operation_id = "listNetworkLog",
              .summary = "List the egress decisions of all sandboxes, oldest first",
              .status = 200, .response = "NetworkRecord", .tier = TIER_INCUBATING,
              .flags = ROUTE_PAGED | ROUTE_REVERSES),
        ROUTE("GET", SANDBOX "/network-log", ACTION_READ_SANDBOXES, handle_list_sandbox_network_log,
              .operation_id = "listSandboxNetworkLog",
              .summary = "List a sandbox's egress decisions, oldest first",
              .status = 200, .response = "NetworkRecord", .tier = TIER_INCUBATING,
              .flags = ROUTE_PAGED | ROUTE_REVERSES),
        ROUTE("GET", SANDBOX "/network-policy:in_force", ACTION_READ_SANDBOXES, handle_get_policy_in_force,
              .operation_id = "getNetworkPolicyInForce",
              .summary = "Get the network policy in force, with its defaults and ceilings",
              .status = 200, .response = "PolicyInForce", .tier = TIER_INCUBATING),
        ROUTE("POST", SANDBOX "/network-policy:check", ACTION_READ_SANDBOXES, handle_check_policy,
              .operation_id = "checkNetworkPolicy",
              .summary = "Name the rule that would decide a request, without sending it",
              .request = "CheckPolicy", .status = 200, .response = "PolicyRuling", .tier = TIER_INCUBATING,
              .flags = ROUTE_UNLOGGED),
        ROUTE("POST", SANDBOX "/network-policy:suggest", ACTION_READ_SANDBOXES, handle_suggest_policy,
              .operation_id = "suggestNetworkPolicy",
              .summary = "Make the narrowest policy that would have allowed the network log",
              .request = "SuggestPolicy", .status = 200, .response = "PolicySuggestion",
              .tier = TIER_INCUBATING, .flags = ROUTE_BODY_OPTIONAL | ROUTE_UNLOGGED),
        NULL,
};

RouteTable egress_admin_routes = {
        ROUTE("GET", "/egress", ACTION_ADMIN_READ_SECRETS, handle_get_node_egress,
              .operation_id = "getNodeEgress", .summary = "Get the node's egress settings",
              .status = 200, .response = "NodeEgress", .tier = TIER_FULL),
        ROUTE("PUT", "/egress", ACTION_ADMIN_CHANGE, handle_put_node_egress,
              .operation_id = "putNodeEgress", .summary = "Replace and enforce the node's egress settings",
              .request = "NodeEgress", .status = 200, .response = "NodeEgress", .tier = TIER_FULL),
        ROUTE("GET", "/organizations/{organization_id}/egress", ACTION_ADMIN_READ,
              handle_get_organization_egress,
              .operation_id = "getOrganizationEgress", .summary = "Get an organization's egress settings",
              .status = 200, .response = "OrganizationEgress", .tier = TIER_FULL),
        ROUTE("PUT", "/organizations/{organization_id}/egress", ACTION_ADMIN_CHANGE,
              handle_put_organization_egress,
              .operation_id = "putOrganizationEgress", .summary = "Replace and enforce them",
              .request = "OrganizationEgress", .status = 200, .response = "OrganizationEgress",
              .tier = TIER_FULL),
        ROUTE("PUT", "/egress-profiles/{name}", ACTION_ADMIN_CHANGE, handle_put_profile,
              .operation_id = "putEgressProfile", .summary = "Create or replace a profile, and enforce it",
              .request = "EgressProfile", .status = 200, .response = "EgressProfile", .tier = TIER_FULL),
        ROUTE("DELETE", "/egress-profiles/{name}", ACTION_ADMIN_CHANGE, handle_delete_profile,
              .operation_id = "deleteEgressProfile", .summary = "Delete a profile that nothing names",
              .status = 200, .response = "Ok", .tier = TIER_FULL),
        NULL,
};
/* clang-format on */
