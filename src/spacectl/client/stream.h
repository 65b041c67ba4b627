/* stream.h: follows server-sent events across broken connections, by their IDs. */
#pragma once

#include "spacectl/client/api.h"
#include "spacectl/client/sse.h"

/* Passes each event to take(), until that returns true. After a signal it returns -EINTR and reports
 * nothing. */
int stream_follow(Api *api, const char *path, bool (*take)(const Event *event, void *userdata),
                  void *userdata);
