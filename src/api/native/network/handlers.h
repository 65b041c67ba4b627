/* handlers.h: a function for each route of this folder. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

/* credentials.c */
int handle_create_credential(Call *call);
int handle_list_credentials(Call *call);
int handle_get_credential(Call *call);
int handle_update_credential(Call *call);
int handle_delete_credential(Call *call);

/* egress.c */
int handle_get_egress_settings(Call *call);
int handle_put_egress_settings(Call *call);
int handle_list_profiles(Call *call);
int handle_put_profile(Call *call);
int handle_delete_profile(Call *call);
int handle_list_network_log(Call *call);
