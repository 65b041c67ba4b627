/* commands.h: what spacectl can be told to do.
 * Each returns an exit status, or a negative errno once it has said what went wrong. */
#pragma once

#include "api.h"
#include "options.h"

int command_create(Api *api, const Options *options);
int command_list(Api *api, const Options *options);
int command_exec(Api *api, const Options *options);
int command_run(Api *api, const Options *options);
/* The command's name is the API's action. */
int command_action(Api *api, const Options *options);
int command_remove(Api *api, const Options *options);

int command_key_create(Api *api, const Options *options);
int command_key_list(Api *api, const Options *options);
int command_key_remove(Api *api, const Options *options);
int command_org_create(Api *api, const Options *options);
int command_org_list(Api *api, const Options *options);

int command_status(Api *api, const Options *options);
