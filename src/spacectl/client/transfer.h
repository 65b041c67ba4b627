/* transfer.h: one HTTP exchange, whose answer is pulled piece by piece. A caller that stops pulling
 * holds the server back. */
#pragma once

#include <curl/curl.h>

#include "lib/base/buffer.h"
#include "lib/base/clock.h"

typedef struct Origin {
        /* With no slash at the end. */
        char *url;
        bool loopback;
        /* The node of its rack that calls about a node are for. Empty for the one that answers. */
        char node[37];
        /* If set, its transfers share their connections. */
        CURLSH *share;
} Origin;

/* The variable's name is for the error message. */
int origin_init(Origin *origin, const char *variable, const char *url);
void origin_done(Origin *origin);
int origin_keep_connections(Origin *origin);

typedef struct Request {
        const Origin *origin;
        const char *method, *path, *token, *accept;
        /* These may be NULL. */
        const char *header, *preference;
        const json_t *body;

        /* A descriptor whose contents are the body, or zero. Its size is -1 if it is not known. */
        int upload;
        int64_t upload_size;

        usec_t silence_max; /* Zero for the default. */
        bool unverified;    /* For fetching the CA, which the caller then checks. */
        bool only_connects; /* It is for switch_protocol(). */
        bool is_lookup;     /* It is for api_look_up(). */
} Request;

/* A node may be silent for long while it sets itself up, or captures or checks an archive. */
#define JOB_SILENCE_MAX (30 * MINUTE)

typedef struct Transfer {
        CURLM *multi;
        CURL *easy;
        struct curl_slist *headers;

        /* What has arrived and the caller has not consumed. */
        Buffer received;
        int upload;
        int64_t sent;
        usec_t silence_max;
        /* 0 until the head has arrived. */
        long status;
        bool ended;
        CURLcode result;
        char error[CURL_ERROR_SIZE];
} Transfer;

/* The transfer must stay where it is until transfer_done(). */
int transfer_start(Transfer *transfer, const Request *request);
void transfer_done(Transfer *transfer);

/* Waits until more has arrived or was sent, or the transfer has ended, or wake_fd (if not negative) is
 * readable. */
void transfer_pull(Transfer *transfer, int wake_fd);

/* Reads to the end. Returns the answer if it is a JSON object, else NULL. */
json_t *transfer_finish(Transfer *transfer);

/* True if the request cannot have reached the server. */
bool transfer_never_arrived(const Transfer *transfer);

/* Judges a failed transfer, and its error object if it has one. */
bool transfer_may_retry(const Transfer *transfer, const json_t *error);
usec_t transfer_retry_delay(const Transfer *transfer, unsigned failures);
void transfer_report(const Transfer *transfer, const Origin *origin, const json_t *error);
