/* blobs.h: a request's body as the source of a blob. */
#pragma once

#include "api/router/request.h"
#include "lib/service/template/blobs.h"

BlobSource blob_source_of_body(HttpRequest *http);
