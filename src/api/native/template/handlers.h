/* handlers.h: the native routes for templates. Each handler replies and returns 0, or returns an error. */
#pragma once

#include "api/native/call.h"

/* templates.c */
int handle_list_templates(Call *call);
int handle_get_template(Call *call);
int handle_create_template(Call *call);
int handle_update_template(Call *call);
int handle_set_base_snapshot_policy(Call *call);
int handle_delete_template(Call *call);
int handle_list_releases(Call *call);
int handle_tag_release(Call *call);

/* builds.c */
int handle_get_build(Call *call);
int handle_start_build(Call *call);
int handle_list_builds(Call *call);
int handle_delete_build(Call *call);
int handle_get_build_log(Call *call);

/* blobs.c */
int handle_upload_blob(Call *call);
int handle_list_blobs(Call *call);
int handle_delete_blob(Call *call);
