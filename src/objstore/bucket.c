/* bucket.c: the four S3 requests that space-store needs. libcurl signs them, and a passing failure is
 * retried. */
#include "objstore/bucket.h"

#include <curl/curl.h>
#include <sys/socket.h>

#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define TRIES 3
#define CONNECT_SECONDS 5L
#define STALL_SECONDS 20L
#define ERROR_BODY_MAX (64 * KIB)

DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

typedef struct Request {
        const char *method, *key;
        const Buffer *content;
        Buffer *answer;
        size_t answer_max;
} Request;

void bucket_done(Bucket *bucket) {
        curl_easy_cleanup(bucket->curl);
}

static size_t collect(char *data, size_t, size_t size, void *userdata) {
        const Request *request = userdata;

        return request->answer->size + size <= request->answer_max &&
                               buffer_append(request->answer, data, size) >= 0
                       ? size
                       : CURL_WRITEFUNC_ERROR;
}

/* The kernel goes on sending for a socket that is closed. After a partition, the rest of an abandoned PUT
 * could then arrive when its parcel has been removed, and leave an object that nothing refers to. */
static int drop_unsent_at_close(void *, curl_socket_t fd, curlsocktype) {
        struct linger reset = { .l_onoff = true };

        return setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ? CURL_SOCKOPT_ERROR
                                                                                : CURL_SOCKOPT_OK;
}

static bool configure(CURL *curl, const json_t *config, const Request *request) {
        const char *url = field_text_or(config, "url", "");
        char *ca = (char *) field_text(config, "ca");
        auto_buffer Buffer address = {};

        curl_easy_reset(curl);
        return buffer_printf(&address, "%s%s%s", url, url[0] && url[strlen(url) - 1] == '/' ? "" : "/",
                             request->key) >= 0 &&
               !curl_easy_setopt(curl, CURLOPT_URL, buffer_data(&address)) &&
               !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
               !curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method) &&
               !curl_easy_setopt(curl, CURLOPT_NOBODY, (long) streq(request->method, "HEAD")) &&
               !curl_easy_setopt(curl, CURLOPT_AWS_SIGV4,
                                 FORMAT("aws:amz:%s:s3", field_text(config, "region"))) &&
               !curl_easy_setopt(curl, CURLOPT_USERNAME, field_text(config, "access_key")) &&
               !curl_easy_setopt(curl, CURLOPT_PASSWORD, field_text(config, "secret_key")) &&
               !curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS) &&
               !curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, drop_unsent_at_close) &&
               !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L) &&
               !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS) &&
               !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect) &&
               !curl_easy_setopt(curl, CURLOPT_WRITEDATA, request) &&
               (!ca ||
                !curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
                                  (&(struct curl_blob) { ca, strlen(ca), .flags = CURL_BLOB_COPY }))) &&
               (!request->content ||
                (!curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) request->content->size) &&
                 !curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_data(request->content))));
}

/* The body of an S3 error is XML, and its Code element says enough. */
static Name error_code(const Buffer *answer) {
        const char *start = memmem(buffer_data(answer), answer->size, "<Code>", strlen("<Code>"));
        char *rest = start ? FORMAT("%.*s", (int) (buffer_data(answer) + answer->size - start), start) +
                                     strlen("<Code>")
                           : "";
        Name code;

        text_set(code.text, "%.*s", (int) strspn(rest, LETTERS DIGITS), rest);
        return code;
}

/* -EAGAIN if another try may do better. */
static int try_once(Bucket *bucket, const Request *request, Fault *fault) {
        Digest digest = sha256_hex(request->content ? buffer_data(request->content) : "",
                                   request->content ? request->content->size : 0);
        auto_cleanup(curl_slist_free_allp) struct curl_slist *headers =
                curl_slist_append(NULL, FORMAT("x-amz-content-sha256: %s", digest.text));
        char error[CURL_ERROR_SIZE] = "";
        long status = 0;

        buffer_consume(request->answer, request->answer->size);
        bucket->curl = bucket->curl ?: curl_easy_init();
        if (!bucket->curl || !headers ||
            !curl_slist_append(headers, "Content-Type: application/octet-stream") ||
            !configure(bucket->curl, bucket->config, request))
                return -ENOMEM;

        curl_easy_setopt(bucket->curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(bucket->curl, CURLOPT_ERRORBUFFER, error);
        CURLcode result = curl_easy_perform(bucket->curl);
        curl_easy_setopt(bucket->curl, CURLOPT_ERRORBUFFER, NULL);
        curl_easy_getinfo(bucket->curl, CURLINFO_RESPONSE_CODE, &status);

        if (result == CURLE_WRITE_ERROR && status / 100 == 2)
                return -EFBIG;
        if (result != CURLE_OK) {
                fault_set(fault, FAULT_UNAVAILABLE, "the store does not answer: %s",
                          error[0] ? error : curl_easy_strerror(result));
                return -EAGAIN;
        }
        if (status / 100 == 2)
                return 0;

        Name code = error_code(request->answer);
        if (status == 403 && STR_IN_SET(request->method, "GET", "HEAD") &&
            STR_IN_SET(code.text, "", "AccessDenied")) {
                fault_set(fault, FAULT_UNAVAILABLE,
                          "the store refused a %s of %s with 403, as S3 does for a missing object unless the "
                          "access key has s3:ListBucket",
                          request->method, request->key);
                return -EACCES;
        }

        fault_set(fault, FAULT_UNAVAILABLE, "the store refused a %s with %ld %s", request->method, status,
                  code.text);
        return status == 404 && !request->content && !streq(code.text, "NoSuchBucket") ? -ENOENT
               : status >= 500 || status == 429                                        ? -EAGAIN
                                                                                       : FAULTED;
}

static int perform(Bucket *bucket, Request request, Fault *fault) {
        auto_buffer Buffer error_body = {};
        int r = -EAGAIN;

        if (!request.answer)
                request = (Request) { request.method, request.key, request.content, &error_body,
                                      ERROR_BODY_MAX };
        for (unsigned tries = 0; r == -EAGAIN && tries < TRIES; tries++) {
                sleep(tries);
                *fault = (Fault) {};
                r = try_once(bucket, &request, fault);
        }
        return r == -EAGAIN ? FAULTED : r;
}

int bucket_put(Bucket *bucket, const char *key, const Buffer *content, Fault *fault) {
        return perform(bucket, (Request) { "PUT", key, .content = content }, fault);
}

int bucket_get(Bucket *bucket, const char *key, size_t max, Buffer *out, Fault *fault) {
        return perform(bucket, (Request) { "GET", key, .answer = out, .answer_max = max }, fault);
}

int bucket_head(Bucket *bucket, const char *key, Fault *fault) {
        return perform(bucket, (Request) { "HEAD", .key = key }, fault);
}

int bucket_delete(Bucket *bucket, const char *key, Fault *fault) {
        int r = perform(bucket, (Request) { "DELETE", .key = key }, fault);

        return r == -ENOENT ? 0 : r;
}
