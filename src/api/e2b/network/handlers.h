/* handlers.h: the E2B routes for secrets. Each handler replies and returns 0, or returns an error. */
#pragma once

#include "api/e2b/call.h"

/* secrets.c */
int e2b_get_secret(Call *call);
int e2b_list_secrets(Call *call);
int e2b_create_secret(Call *call);
int e2b_update_secret(Call *call);
int e2b_delete_secret(Call *call);
