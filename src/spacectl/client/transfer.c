/* transfer.c: drives one HTTP exchange through curl's multi interface, and judges whether a failure is worth
 * a retry. */
#include "spacectl/client/transfer.h"

#include <arpa/inet.h>

#include "lib/base/text.h"
#include "lib/base/version.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/login.h"
#include "spacectl/client/roots.h"

#define CONNECT_TIMEOUT (10 * SEC)
/* Streams carry a comment every 15 s, and a call waits for a guest at most 30 s at a time. */
#define SILENCE_MAX (2 * MINUTE)
#define PIECE_SIZE (256 * KIB)
#define RECEIVED_MAX (64 * MIB)
#define RETRY_DELAY_FIRST (100 * MSEC)
#define RETRY_DELAY_MAX (5 * SEC)

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

static bool is_loopback(const char *host) {
        struct in_addr address;

        if (inet_pton(AF_INET, host, &address) == 1)
                return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
        const char *dot = strrchr(host, '.');
        return strcasecmp(dot ? dot + 1 : host, "localhost") == 0 || streq(host, "[::1]");
}

int origin_init(Origin *origin, const char *variable, const char *url) {
        auto_cleanup(curl_url_cleanupp) CURLU *parsed = curl_url();
        auto_cleanup(curl_freep) char *host = NULL;

        if (!(startswith(url, "http://") || startswith(url, "https://")) || strpbrk(url, "?#") ||
            curl_url_set(parsed, CURLUPART_URL, url, 0) != CURLUE_OK ||
            curl_url_get(parsed, CURLUPART_HOST, &host, 0) != CURLUE_OK)
                return report(-EINVAL, "%s must look like http://HOST:PORT or https://HOST, not '%s'",
                              variable, url);

        size_t length = strlen(url);
        while (url[length - 1] == '/')
                length--;
        origin->url = strndup(url, length);
        origin->loopback = is_loopback(host);
        return origin->url ? 0 : report_oom();
}

void origin_done(Origin *origin) {
        free(origin->url);
        curl_share_cleanup(origin->share);
}

int origin_keep_connections(Origin *origin) {
        origin->share = curl_share_init();
        return origin->share && curl_share_setopt(origin->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) ==
                                        CURLSHE_OK
                       ? 0
                       : report_oom();
}

static size_t on_data(char *data, size_t size, size_t count, void *userdata) {
        Transfer *transfer = userdata;

        size *= count;
        if (transfer->received.size + size > RECEIVED_MAX ||
            buffer_append(&transfer->received, data, size) < 0)
                return 0;
        return size;
}

static bool add_header(Transfer *transfer, const char *line) {
        struct curl_slist *longer = curl_slist_append(transfer->headers, line);

        if (longer)
                transfer->headers = longer;
        return longer;
}

static size_t on_upload(char *out, size_t size, size_t count, void *userdata) {
        Transfer *transfer = userdata;
        ssize_t got = read(transfer->upload, out, size * count);

        transfer->sent += MAX(got, 0);
        return got < 0 ? CURL_READFUNC_ABORT : (size_t) got;
}

static bool set_upload(Transfer *transfer, const Request *request) {
        transfer->upload = request->upload;
        curl_easy_setopt(transfer->easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(transfer->easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t) request->upload_size);
        curl_easy_setopt(transfer->easy, CURLOPT_READFUNCTION, on_upload);
        curl_easy_setopt(transfer->easy, CURLOPT_READDATA, transfer);
        return add_header(transfer, "Content-Type: application/octet-stream");
}

static bool set_trust(Transfer *transfer, const Request *request) {
        const char *file = login_ca_file();

        if (!roots_trust(transfer->easy))
                return false;
        if (request->unverified)
                return curl_easy_setopt(transfer->easy, CURLOPT_SSL_VERIFYPEER, 0L) == CURLE_OK &&
                       curl_easy_setopt(transfer->easy, CURLOPT_SSL_VERIFYHOST, 0L) == CURLE_OK;
        return !file || (curl_easy_setopt(transfer->easy, CURLOPT_CAINFO, file) == CURLE_OK &&
                         curl_easy_setopt(transfer->easy, CURLOPT_CAPATH, NULL) == CURLE_OK);
}

static bool set_body(Transfer *transfer, const Request *request) {
        if (request->upload > 0)
                return set_upload(transfer, request);
        if (!request->body && !streq(request->method, "POST"))
                return true;

        auto_free char *text = request->body ? json_dumps(request->body, JSON_COMPACT) : strdup("");
        /* A header with no value removes curl's own. */
        return text &&
               add_header(transfer, request->body ? "Content-Type: application/json" : "Content-Type:") &&
               add_header(transfer, "Expect:") &&
               curl_easy_setopt(transfer->easy, CURLOPT_COPYPOSTFIELDS, text) == CURLE_OK;
}

int transfer_start(Transfer *transfer, const Request *request) {
        auto_free char *url = NULL;
        if (asprintf(&url, "%s%s", request->origin->url, request->path) < 0)
                return report_oom();

        CURL *easy = transfer->easy = curl_easy_init();
        transfer->multi = curl_multi_init();
        transfer->silence_max = request->silence_max > 0 ? request->silence_max : SILENCE_MAX;
        if (!easy || !transfer->multi || !set_body(transfer, request) || !set_trust(transfer, request) ||
            !add_header(transfer, FORMAT("Authorization: Bearer %s", request->token)) ||
            !add_header(transfer, FORMAT("Accept: %s", request->accept)) ||
            (request->origin->node[0] &&
             !add_header(transfer, FORMAT("Space-Node: %s", request->origin->node))) ||
            (request->header && !add_header(transfer, request->header)) ||
            (request->preference && !add_header(transfer, FORMAT("Prefer: %s", request->preference))) ||
            curl_easy_setopt(easy, CURLOPT_URL, url) != CURLE_OK ||
            curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method) != CURLE_OK ||
            /* A node on loopback is never reached through a proxy, which would dial its own loopback and see
             * the key. */
            (request->origin->loopback && curl_easy_setopt(easy, CURLOPT_PROXY, "") != CURLE_OK))
                return report_oom();

        if (request->only_connects) {
                curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
                curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
                curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
        }
        curl_easy_setopt(easy, CURLOPT_SHARE, request->origin->share);
        curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long) PIECE_SIZE);
        curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
        curl_easy_setopt(easy, CURLOPT_USERAGENT, FORMAT("spacectl/%s", release_version()));
        curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long) (CONNECT_TIMEOUT / MSEC));
        curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
        return curl_multi_add_handle(transfer->multi, easy) == CURLM_OK ? 0 : report_oom();
}

void transfer_done(Transfer *transfer) {
        if (transfer->multi && transfer->easy)
                curl_multi_remove_handle(transfer->multi, transfer->easy);
        curl_easy_cleanup(transfer->easy);
        curl_multi_cleanup(transfer->multi);
        curl_slist_free_all(transfer->headers);
        buffer_done(&transfer->received);
}

static void end(Transfer *transfer, CURLcode result) {
        transfer->ended = true;
        transfer->result = result;
}

void transfer_pull(Transfer *transfer, int wake_fd) {
        size_t had = transfer->received.size;
        int64_t had_sent = transfer->sent;
        usec_t deadline = after(transfer->silence_max);

        while (!transfer->ended) {
                int running, queued;
                if (curl_multi_perform(transfer->multi, &running) != CURLM_OK)
                        end(transfer, CURLE_FAILED_INIT);
                curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->status);

                const CURLMsg *message = curl_multi_info_read(transfer->multi, &queued);
                if (message)
                        end(transfer, message->data.result);
                if (transfer->ended || transfer->received.size > had || transfer->sent > had_sent)
                        return;

                struct curl_waitfd extra = { .fd = wake_fd, .events = CURL_WAIT_POLLIN };
                usec_t left = deadline - monotonic();
                if (left <= 0)
                        end(transfer, CURLE_OPERATION_TIMEDOUT);
                else if (curl_multi_poll(transfer->multi, &extra, wake_fd >= 0, (int) (left / MSEC) + 1,
                                         NULL))
                        end(transfer, CURLE_FAILED_INIT);
                if (extra.revents)
                        return;
        }
}

json_t *transfer_finish(Transfer *transfer) {
        while (!transfer->ended)
                transfer_pull(transfer, -EBADF);
        if (transfer->result != CURLE_OK)
                return NULL;

        auto_json json_t *answer =
                json_loadb(buffer_data(&transfer->received), transfer->received.size, 0, NULL);
        return json_is_object(answer) ? TAKE_PTR(answer) : NULL;
}

bool transfer_never_arrived(const Transfer *transfer) {
        return transfer->result == CURLE_COULDNT_CONNECT || transfer->result == CURLE_COULDNT_RESOLVE_HOST;
}

bool transfer_may_retry(const Transfer *transfer, const json_t *error) {
        /* A full node stays full until somebody acts, and the user should hear of it now. */
        if (field(error, "code"))
                return field_bool(error, "retryable") && !field_is(error, "code", "capacity_unavailable") &&
                       strtol(error_detail(error, "retry_after") ?: "0", NULL, 10) <= RETRY_DELAY_MAX / SEC;

        switch (transfer->result) {
        case CURLE_OK:
                /* A proxy in front of a node that is restarting. */
                return transfer->status >= 502 && transfer->status <= 504;
        case CURLE_COULDNT_RESOLVE_HOST:
        case CURLE_COULDNT_CONNECT:
        case CURLE_OPERATION_TIMEDOUT:
        case CURLE_SEND_ERROR:
        case CURLE_RECV_ERROR:
        case CURLE_GOT_NOTHING:
        case CURLE_PARTIAL_FILE:
        case CURLE_HTTP2:
        case CURLE_HTTP2_STREAM:
                return true;
        default:
                return false;
        }
}

usec_t transfer_retry_delay(const Transfer *transfer, unsigned failures) {
        curl_off_t seconds = 0;
        curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);

        usec_t asked = MIN(seconds, RETRY_DELAY_MAX / SEC) * SEC;
        usec_t backoff = RETRY_DELAY_FIRST << MIN(failures - 1, 10U);
        return CLAMP(backoff, asked, RETRY_DELAY_MAX);
}

void transfer_report(const Transfer *transfer, const Origin *origin, const json_t *error) {
        if (field(error, "code"))
                report_refusal(error);
        else if (transfer->result != CURLE_OK) {
                notice("no answer from %s: %s", origin->url,
                       transfer->error[0] ? transfer->error : curl_easy_strerror(transfer->result));
                if (transfer->result == CURLE_PEER_FAILED_VERIFICATION ||
                    transfer->result == CURLE_SSL_CACERT_BADFILE)
                        notice("set SPACE_CA_FILE to the node's CA certificate, which 'spacectl node trust' fetches");
                else
                        notice("check that the node is running, and SPACE_API_URL and SPACE_DATA_PLANE_URL");
        } else
                notice("%s answered with HTTP %ld, but not as a SPACE node does; check SPACE_API_URL",
                       origin->url, transfer->status);
}
