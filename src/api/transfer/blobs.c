/* blobs.c: feeds a request's body to the service that stores blobs. */
#include "api/transfer/blobs.h"

static int read_body(Caller *caller, void *http, Buffer *piece) {
        return request_read_piece(caller, http, piece);
}

BlobSource blob_source_of_body(HttpRequest *http) {
        int64_t length = http_body_length(http);

        return (BlobSource) { read_body, http, length == INT64_MAX ? -1 : length };
}
