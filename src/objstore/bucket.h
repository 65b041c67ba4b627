/* bucket.h: objects in an S3-compatible store, by libcurl. Every function blocks. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/fault.h"
#include "lib/base/json.h"

typedef struct Bucket {
        void *curl;
        const json_t *config; /* url, region, access_key, secret_key and perhaps ca. */
} Bucket;

void bucket_done(Bucket *bucket);
#define auto_bucket auto_cleanup(bucket_done)

int bucket_put(Bucket *bucket, const char *key, const Buffer *content, Fault *fault);

/* Both give -ENOENT for an object that is not there, and -EACCES if the store will not say whether it is. A
 * get gives -EFBIG for one of more than max bytes. */
int bucket_get(Bucket *bucket, const char *key, size_t max, Buffer *out, Fault *fault);
int bucket_head(Bucket *bucket, const char *key, Fault *fault);

/* An object that is not there is no error. */
int bucket_delete(Bucket *bucket, const char *key, Fault *fault);
