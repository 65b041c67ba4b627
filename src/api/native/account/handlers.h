/* handlers.h: a function for each route of this folder. Each replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

/* keys.c */
int handle_create_organization(Call *call);
int handle_list_organizations(Call *call);
/* The one that the body names, or else the caller's. */
int take_organization(Call *call, Uuid *ret);
int handle_create_key(Call *call);
int handle_list_keys(Call *call);
int handle_delete_key(Call *call);

/* users.c */
int handle_create_user(Call *call);
int handle_list_users(Call *call);
int handle_update_user(Call *call);
int handle_delete_user(Call *call);
int handle_change_password(Call *call);
int handle_sign_in(Call *call);
int handle_sign_out(Call *call);
int handle_get_auth_config(Call *call);
int handle_who_am_i(Call *call);

/* limits.c */
int handle_get_limits(Call *call);
int handle_put_limits(Call *call);

/* feed.c */
int last_event(Caller *caller, int64_t *ret);
int handle_list_events(Call *call);

/* webhooks.c */
int handle_create_webhook(Call *call);
int handle_list_webhooks(Call *call);
int handle_delete_webhook(Call *call);

/* audit.c and usage.c */
int handle_list_audit_log(Call *call);
int handle_list_usage(Call *call);
