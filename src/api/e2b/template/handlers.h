/* handlers.h: the E2B routes for templates. Each handler replies and returns 0, or returns an error. */
#pragma once

#include "api/e2b/call.h"

#define E2B_DEFAULT_TAG "default"

/* Of "[team/]name[:tag]". */
typedef struct E2bName {
        char name[300], tag[140];
        bool has_tag;
} E2bName;

/* builds.c */
int e2b_create_build(Call *call);
int e2b_offer_upload(Call *call);
int e2b_authenticate_upload(Call *call);
int e2b_receive_upload(Call *call);
int e2b_start_build(Call *call);
int e2b_get_build_status(Call *call);
int e2b_list_builds(Call *call);

/* templates.c */
E2bName e2b_split_name(const char *text);
json_t *e2b_render_sizes(const json_t *sizes);
int e2b_list_templates(Call *call);
int e2b_get_template(Call *call);
int e2b_find_alias(Call *call);
int e2b_delete_template(Call *call);
int e2b_assign_tags(Call *call);
int e2b_remove_tags(Call *call);
int e2b_list_tags(Call *call);
