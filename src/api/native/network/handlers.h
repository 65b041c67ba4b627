/* handlers.h: the native routes for egress. Each handler replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

/* credentials.c */
int handle_create_credential(Call *call);
int handle_list_credentials(Call *call);
int handle_get_credential(Call *call);
int handle_update_credential(Call *call);
int handle_delete_credential(Call *call);

/* egress.c */
int handle_get_node_egress(Call *call);
int handle_put_node_egress(Call *call);
int handle_get_organization_egress(Call *call);
int handle_put_organization_egress(Call *call);
int handle_list_profiles(Call *call);
int handle_put_profile(Call *call);
int handle_delete_profile(Call *call);
int handle_list_organization_network_log(Call *call);
int handle_list_sandbox_network_log(Call *call);

/* policy.c */
int handle_get_policy_in_force(Call *call);
int handle_check_policy(Call *call);
int handle_suggest_policy(Call *call);
