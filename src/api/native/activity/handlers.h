/* handlers.h: the handlers for the activity record. */
#pragma once

#include "api/native/call.h"

int handle_list_activity(Call *call);
int handle_export_activity_json(Call *call);
int handle_export_activity_csv(Call *call);
int handle_list_deleted_sandboxes(Call *call);
