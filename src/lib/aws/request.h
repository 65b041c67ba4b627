/* request.h: one HTTP request to AWS, or to a server that speaks its protocols. libcurl signs it with SigV4.
 * It blocks, so it is not for the daemons. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/fault.h"

/* Zero-initialised, it is ready. It keeps its connections between requests. */
typedef struct AwsClient {
        void *curl;
} AwsClient;

void aws_client_done(AwsClient *client);

typedef struct AwsKeys {
        const char *access_key, *secret_key;
        const char *session_token; /* NULL if the keys do not expire. */
} AwsKeys;

typedef struct AwsRequest {
        const char *method, *url;
        const char *headers[2];
        const char *content; /* NULL for none, which is not the same as an empty one. */
        size_t content_size;

        AwsKeys keys; /* Without an access key, the request is not signed. */
        const char *region, *service;

        const char *ca; /* In PEM. Without it, the CAs are those of AWS_CA_BUNDLE, or else the system's. */
        bool avoids_proxy;
        usec_t timeout; /* With 0, it may take as long as it keeps moving. */

        Buffer *answer; /* The body replaces what it holds. */
        size_t answer_max;
} AwsRequest;

/* Returns the status of the answer. -EFBIG means a success with too large a body, and -EAGAIN that there was
 * no whole answer, for which the fault then has libcurl's words. */
int aws_request(AwsClient *client, const AwsRequest *request, Fault *fault);

/* Of the last answer, or NULL. It lasts until the next call with this client. */
const char *aws_answer_header(const AwsClient *client, const char *name);

/* Reads the environment, where an empty variable counts as none. */
const char *aws_variable(const char *name);
