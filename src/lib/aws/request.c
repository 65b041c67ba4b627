/* request.c: sets libcurl up for a request, and runs it. */
#include "lib/aws/request.h"

#include <curl/curl.h>
#include <sys/socket.h>

#include "lib/base/encoding.h"
#include "lib/base/text.h"

#define CONNECT_SECONDS 5L
#define STALL_SECONDS 20L

typedef struct curl_slist Headers;
DEFINE_CLEANUP(Headers *, curl_slist_free_all)

void aws_client_done(AwsClient *client) {
        curl_easy_cleanup(client->curl);
}

const char *aws_variable(const char *name) {
        const char *value = getenv(name);

        return value && value[0] ? value : NULL;
}

static size_t collect(char *data, size_t, size_t size, void *userdata) {
        const AwsRequest *request = userdata;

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

static bool add_header(Headers **headers, const char *line) {
        Headers *longer = curl_slist_append(*headers, line);

        *headers = longer ?: *headers;
        return longer;
}

static bool set_signing(CURL *curl, const AwsRequest *request, Headers **headers) {
        Digest digest = sha256_hex(request->content ?: "", request->content_size);
        const AwsKeys *keys = &request->keys;
        auto_buffer Buffer token = {};

        return (!keys->session_token ||
                (buffer_printf(&token, "x-amz-security-token: %s", keys->session_token) >= 0 &&
                 add_header(headers, buffer_data(&token)))) &&
               (!streq(request->service, "s3") ||
                add_header(headers, FORMAT("x-amz-content-sha256: %s", digest.text))) &&
               !curl_easy_setopt(curl, CURLOPT_AWS_SIGV4,
                                 FORMAT("aws:amz:%s:%s", request->region, request->service)) &&
               !curl_easy_setopt(curl, CURLOPT_USERNAME, keys->access_key) &&
               !curl_easy_setopt(curl, CURLOPT_PASSWORD, keys->secret_key);
}

static bool set_trust(CURL *curl, const char *ca) {
        const char *bundle = aws_variable("AWS_CA_BUNDLE");

        if (ca)
                return !curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
                                         (&(struct curl_blob) { (char *) ca, strlen(ca), CURL_BLOB_COPY }));
        return !bundle || (!curl_easy_setopt(curl, CURLOPT_CAINFO, bundle) &&
                           !curl_easy_setopt(curl, CURLOPT_CAPATH, NULL));
}

static bool set_timeouts(CURL *curl, usec_t timeout) {
        return !curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS) &&
               (timeout > 0 ? !curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) (timeout / MSEC))
                            : !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L) &&
                                      !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS));
}

static bool configure(CURL *curl, const AwsRequest *request, Headers **headers) {
        curl_easy_reset(curl);
        for (size_t i = 0; i < ELEMENTSOF(request->headers); i++)
                if (request->headers[i] && !add_header(headers, request->headers[i]))
                        return false;

        return (!request->keys.access_key || set_signing(curl, request, headers)) &&
               set_trust(curl, request->ca) && set_timeouts(curl, request->timeout) &&
               !curl_easy_setopt(curl, CURLOPT_URL, request->url) &&
               !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
               !curl_easy_setopt(curl, CURLOPT_PROXY, request->avoids_proxy ? "" : NULL) &&
               !curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method) &&
               !curl_easy_setopt(curl, CURLOPT_NOBODY, (long) streq(request->method, "HEAD")) &&
               !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, *headers) &&
               !curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, drop_unsent_at_close) &&
               !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect) &&
               !curl_easy_setopt(curl, CURLOPT_WRITEDATA, request) &&
               (!request->content ||
                (!curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) request->content_size) &&
                 !curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->content)));
}

int aws_request(AwsClient *client, const AwsRequest *request, Fault *fault) {
        auto_cleanup(curl_slist_free_allp) Headers *headers = NULL;
        char error[CURL_ERROR_SIZE] = "";
        long status = 0;

        buffer_consume(request->answer, request->answer->size);
        client->curl = client->curl ?: curl_easy_init();
        if (!client->curl || !configure(client->curl, request, &headers))
                return -ENOMEM;

        curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, error);
        CURLcode result = curl_easy_perform(client->curl);
        curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, NULL);
        curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);

        if (result == CURLE_WRITE_ERROR && status / 100 == 2)
                return -EFBIG;
        if (result == CURLE_OK || result == CURLE_WRITE_ERROR)
                return (int) status;

        fault_set(fault, FAULT_UNAVAILABLE, "%s", error[0] ? error : curl_easy_strerror(result));
        return -EAGAIN;
}

const char *aws_answer_header(const AwsClient *client, const char *name) {
        struct curl_header *header;

        return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                               : NULL;
}
