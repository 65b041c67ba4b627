/* blobs.h: uploads for builds. They go to the pool unread. */
#pragma once

#include "api/router/request.h"

/* Stores the request's body as that row of blobs, and gives its SHA-256. The caller then marks the row ready.
 */
int blob_receive(Caller *caller, HttpRequest *http, const char *id, Digest *ret);
