/* handlers.h: the native routes for accounts. Each handler replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

/* organizations.c */
int handle_create_organization(Call *call);
int handle_list_organizations(Call *call);
int handle_get_organization(Call *call);
int handle_update_organization(Call *call);
int handle_suspend_organization(Call *call);
int handle_resume_organization(Call *call);
int handle_delete_organization(Call *call);
int handle_get_own_limits(Call *call);
int handle_get_organization_limits(Call *call);
int handle_put_limits(Call *call);

/* Gives the organization that the body names in organization_id, or else the caller's. */
int parse_organization(Call *call, Uuid *ret);

/* keys.c */
int handle_create_key(Call *call);
int handle_list_keys(Call *call);
int handle_update_key(Call *call);
int handle_delete_key(Call *call);
int handle_mint_key(Call *call);
int handle_list_minted_keys(Call *call);
int handle_update_minted_key(Call *call);
int handle_delete_minted_key(Call *call);
int handle_who_am_i(Call *call);

/* users.c */
int handle_create_user(Call *call);
int handle_list_users(Call *call);
int handle_update_user(Call *call);
int handle_delete_user(Call *call);
int handle_change_password(Call *call);
int handle_sign_in(Call *call);
int handle_sign_out(Call *call);
int handle_get_auth_config(Call *call);

/* feed.c */
int handle_list_events(Call *call);

/* webhooks.c */
int handle_create_webhook(Call *call);
int handle_list_webhooks(Call *call);
int handle_delete_webhook(Call *call);

/* audit.c */
int handle_list_audit_log(Call *call);

/* usage.c */
int handle_list_usage(Call *call);
