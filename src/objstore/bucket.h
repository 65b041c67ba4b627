/* bucket.h: objects in an S3-compatible store. Every function blocks. */
#pragma once

#include "lib/aws/identity.h"
#include "lib/base/json.h"

typedef struct Bucket {
        /* url, region and perhaps ca. With access_key, secret_key and perhaps session_token it has a login of
         * its own, and otherwise it goes by the node's identity. */
        const json_t *config;
        AwsClient client;
        AwsIdentity identity;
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

typedef struct BucketRequest {
        const char *method;
        const char *key; /* It may end with a query. */
        const char *content;
        size_t content_size;
        Buffer *answer; /* Optional. */
        size_t answer_max;
        usec_t timeout; /* As in an AwsRequest. */

        /* S3 sends the status of a long operation before it knows the outcome. If this names an element, only
         * an answer that has it is a success. */
        const char *result;
} BucketRequest;

/* What the functions above are made of. */
int bucket_request(Bucket *bucket, BucketRequest request, Fault *fault);
