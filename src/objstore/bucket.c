/* bucket.c: sends S3 requests, tries again after a passing failure, and puts the others into words. */
#include "objstore/bucket.h"

#include "lib/base/text.h"
#include "objstore/xml.h"

#define TRIES 3
#define ERROR_BODY_MAX (64 * KIB)

void bucket_done(Bucket *bucket) {
        aws_client_done(&bucket->client);
        aws_identity_done(&bucket->identity);
}

static int get_keys(Bucket *bucket, AwsKeys *ret, Fault *fault) {
        *ret = (AwsKeys) { field_text(bucket->config, "access_key"), field_text(bucket->config, "secret_key"),
                           field_text(bucket->config, "session_token") };

        int r = ret->access_key ? 0 : aws_identity_keys(&bucket->identity, ret, fault);
        return r == -ENOKEY ? FAULTED : r;
}

/* An element that holds one word, or else "". */
static Name word_in(const Buffer *answer, const char *element) {
        Name word;

        if (!xml_text(answer, element, word.text, sizeof(word.text)) ||
            !text_is_made_of(word.text, LETTERS DIGITS "._-", 1, sizeof(word.text)))
                word.text[0] = '\0';
        return word;
}

/* S3 names the bucket's region in a header, or in the body if the signature was for another. */
static int check_region(const Bucket *bucket, int status, const Buffer *answer, Fault *fault) {
        const char *given = field_text(bucket->config, "region");
        Name in_body = word_in(answer, "Region");
        const char *region = aws_answer_header(&bucket->client, "x-amz-bucket-region") ?: in_body.text;

        if (!text_is_made_of(region, LETTERS DIGITS "_-", 1, sizeof(Name)))
                return 0;
        if (!streq(region, given))
                return fail(fault, FAULT_UNAVAILABLE, "the bucket is in the region %s, and not in %s", region,
                            given);
        if (status / 100 == 3)
                return fail(fault, FAULT_UNAVAILABLE,
                            "the bucket is in the region %s, and the URL is not that region's endpoint",
                            region);
        return 0;
}

static int explain_refusal(const Bucket *bucket, const BucketRequest *request, int status, Fault *fault) {
        Name code = word_in(request->answer, "Code");

        if (status >= 300 && status <= 400 && check_region(bucket, status, request->answer, fault) < 0)
                return FAULTED;
        if (status == 403 && STR_IN_SET(request->method, "GET", "HEAD") &&
            STR_IN_SET(code.text, "", "AccessDenied")) {
                fault_set(fault, FAULT_UNAVAILABLE,
                          "the store refused a %s of %s with 403, as S3 does for a missing object unless the "
                          "login has s3:ListBucket",
                          request->method, request->key);
                return -EACCES;
        }
        if (status / 100 == 2) {
                fault_set(fault, FAULT_UNAVAILABLE, "the store began to answer a %s with %d, and then %s%s",
                          request->method, status, code.text[0] ? "failed with " : "gave no result",
                          code.text);
                return -EAGAIN;
        }

        fault_set(fault, FAULT_UNAVAILABLE, "the store refused a %s with %d %s", request->method, status,
                  code.text);
        if (status == 404 && !request->content && !streq(code.text, "NoSuchBucket"))
                return -ENOENT;
        return status >= 500 || status == 429 || streq(code.text, "RequestTimeout") ? -EAGAIN : FAULTED;
}

/* Whether the keys may have expired. The answer to a HEAD has no body that could say so. */
static bool may_need_new_keys(int status, const Buffer *answer) {
        Name code = word_in(answer, "Code");

        return (status == 400 || status == 403) && STR_IN_SET(code.text, "", "ExpiredToken", "InvalidToken",
                                                              "TokenRefreshRequired", "InvalidAccessKeyId");
}

/* -EAGAIN if another try may do better. */
static int try_once(Bucket *bucket, const BucketRequest *request, const char *url, bool is_last,
                    Fault *fault) {
        AwsRequest call = {
                request->method,
                url,
                { "Content-Type: application/octet-stream" },
                request->content,
                request->content_size,
                .region = field_text(bucket->config, "region"),
                .service = "s3",
                .ca = field_text(bucket->config, "ca"),
                .timeout = request->timeout,
                .answer = request->answer,
                .answer_max = request->answer_max,
        };
        Fault cause = {};

        int r = get_keys(bucket, &call.keys, fault);
        if (r < 0)
                return r;

        int status = aws_request(&bucket->client, &call, &cause);
        if (status == -EAGAIN)
                fault_set(fault, FAULT_UNAVAILABLE, "the store does not answer: %.400s", cause.message);
        if (status < 0)
                return status;
        if (status / 100 == 2 && (!request->result || xml_has(request->answer, request->result)))
                return 0;

        r = explain_refusal(bucket, request, status, fault);
        if (is_last || !bucket->identity.grant || !may_need_new_keys(status, request->answer))
                return r;

        aws_identity_doubt(&bucket->identity);
        return -EAGAIN;
}

int bucket_request(Bucket *bucket, BucketRequest request, Fault *fault) {
        const char *base = field_text_or(bucket->config, "url", "");
        auto_buffer Buffer error_body = {}, url = {};

        if (buffer_printf(&url, "%s%s%s", base, base[0] && base[strlen(base) - 1] == '/' ? "" : "/",
                          request.key) < 0)
                return -ENOMEM;
        if (!request.answer) {
                request.answer = &error_body;
                request.answer_max = ERROR_BODY_MAX;
        }

        int r = -EAGAIN;
        for (unsigned tries = 0; r == -EAGAIN && tries < TRIES; tries++) {
                sleep(tries);
                *fault = (Fault) {};
                r = try_once(bucket, &request, buffer_data(&url), tries + 1 == TRIES, fault);
        }
        return r == -EAGAIN ? FAULTED : r;
}

int bucket_put(Bucket *bucket, const char *key, const Buffer *content, Fault *fault) {
        return bucket_request(
                bucket, (BucketRequest) { "PUT", key, buffer_data(content), .content_size = content->size },
                fault);
}

int bucket_get(Bucket *bucket, const char *key, size_t max, Buffer *out, Fault *fault) {
        return bucket_request(bucket, (BucketRequest) { "GET", key, .answer = out, .answer_max = max },
                              fault);
}

int bucket_head(Bucket *bucket, const char *key, Fault *fault) {
        return bucket_request(bucket, (BucketRequest) { "HEAD", .key = key }, fault);
}

int bucket_delete(Bucket *bucket, const char *key, Fault *fault) {
        int r = bucket_request(bucket, (BucketRequest) { "DELETE", .key = key }, fault);

        return r == -ENOENT ? 0 : r;
}
