/* stream.h: follows server-sent events across broken connections, by their IDs. */
#pragma once

#include "spacectl/client/api.h"
#include "spacectl/client/sse.h"

/* Until take returns true. -EINTR, with nothing reported, after a signal. */
int stream_follow(Api *api, const char *path, bool (*take)(const Event *event, void *userdata),
                  void *userdata);
