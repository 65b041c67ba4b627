/* post.c: signs an event and posts it with curl, in a child process. */
#include "webhooks/post.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/egress/gateway.h"
#include "lib/task/task.h"

#define REQUEST_TIMEOUT (15 * SEC)
#define REPORT_FD 3

static int sign(const char *secret, const char *id, const char *time, const char *body, Buffer *out) {
        const char *encoded = secret + strlen("whsec_");
        auto_buffer Buffer key = {}, text = {};
        uint8_t mac[SHA256_DIGEST_LENGTH];

        int r = base64_decode(encoded, strlen(encoded), &key);
        if (r >= 0)
                r = buffer_printf(&text, "%s.%s.%s", id, time, body);
        if (r >= 0 && !HMAC(EVP_sha256(), buffer_data(&key), (int) key.size,
                            (const uint8_t *) buffer_data(&text), text.size, mac, NULL))
                r = -ENOMEM;
        return r < 0 ? r : base64_encode(mac, sizeof(mac), out);
}

static struct curl_slist *make_headers(const char *secret, const char *id, const char *body) {
        const char *time = FORMAT("%lld", (long long) (wall_clock() / SEC));
        auto_buffer Buffer signature = {};

        if (sign(secret, id, time, body, &signature) < 0)
                return NULL;

        const char *const lines[] = {
                "Content-Type: application/json",
                "Expect:",
                FORMAT("User-Agent: space-node/%s", release_version()),
                FORMAT("webhook-id: %s", id),
                FORMAT("webhook-timestamp: %s", time),
                FORMAT("webhook-signature: v1,%.*s", (int) signature.size, buffer_data(&signature)),
        };
        struct curl_slist *headers = curl_slist_append(NULL, lines[0]);
        for (size_t i = 1; headers && i < ELEMENTSOF(lines); i++)
                headers = curl_slist_append(headers, lines[i]);
        return headers;
}

/* Pins curl to the address that was judged. It then looks nothing up for the URL, and follows no redirect. */
static bool set_route(CURL *curl, const Config *config, const Target *target) {
        IpText address = ip_format(target->ip), source = ip_format(config->source);
        bool is_proxied = config->proxy.port && !rules_open_privately(&config->rules, target);
        const char *host =
                is_proxied && config->proxy_takes_names && target->name[0] ? target->name : address.text;
        struct curl_slist *route = curl_slist_append(NULL, FORMAT("::%s:%u", host, target->port));

        return route && !curl_easy_setopt(curl, CURLOPT_CONNECT_TO, route) &&
               !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
               !curl_easy_setopt(curl, CURLOPT_IPRESOLVE, (long) CURL_IPRESOLVE_V4) &&
               !curl_easy_setopt(curl, CURLOPT_INTERFACE,
                                 config->source ? FORMAT("host!%s", source.text) : NULL) &&
               !curl_easy_setopt(curl, CURLOPT_PROXY,
                                 is_proxied ? FORMAT("http://%s:%u", config->proxy.host, config->proxy.port)
                                            : "") &&
               !curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, (long) is_proxied);
}

static bool set_proxy_login(CURL *curl, const char *login) {
        size_t length = strcspn(login, ":");

        return !login[0] ||
               (!curl_easy_setopt(curl, CURLOPT_PROXYUSERNAME, FORMAT("%.*s", (int) length, login)) &&
                !curl_easy_setopt(curl, CURLOPT_PROXYPASSWORD, login + length + (login[length] == ':')));
}

static bool set_trust(CURL *curl, char *more) {
        struct curl_blob blob = { more, strlen(more), .flags = CURL_BLOB_COPY };

        return !curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) &&
               !curl_easy_setopt(curl, CURLOPT_CAPATH, SYSTEM_CA_DIRECTORY) &&
               (!strstr(more, "-----") || !curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob));
}

/* Only the status counts, so the transfer stops at the body. */
static size_t refuse_body(char *, size_t, size_t, void *) {
        return CURL_WRITEFUNC_ERROR;
}

/* This runs in the child, which exits at once and so need not free anything. */
static int post(const Config *config, const char *url, const char *secret, const json_t *event,
                Fault *fault) {
        char error[CURL_ERROR_SIZE] = "";
        long status = 0;
        Target target;

        int r = target_parse(config, url, &target, fault);
        if (r >= 0)
                r = target_resolve(config, &target, fault);
        if (r >= 0)
                r = target_judge_post(config, url, &target, fault);
        if (r < 0)
                return r;

        *fault = (Fault) {};
        auto_free char *body = json_dumps(event, JSON_COMPACT);
        struct curl_slist *headers = body ? make_headers(secret, field_text(event, "id"), body) : NULL;
        CURL *curl = curl_easy_init();
        if (!headers || !curl || !set_route(curl, config, &target) ||
            !set_proxy_login(curl, config->proxy.login) || !set_trust(curl, config->trusted_cas) ||
            curl_easy_setopt(curl, CURLOPT_URL, url))
                return -ENOMEM;

        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, refuse_body);
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error);
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) (REQUEST_TIMEOUT / MSEC));

        CURLcode code = curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        if (status / 100 == 2)
                return 0;
        if (status >= 300)
                return fail(fault, FAULT_UPSTREAM, "the receiver answered %ld", status);

        /* The details could name the operator's proxy. */
        return fail(fault, FAULT_UPSTREAM, "%s",
                    error[0] && !config->proxy.port ? error : curl_easy_strerror(code));
}

static _Noreturn void run_child(int report, const Config *config, const char *url, const char *secret,
                                const json_t *event) {
        Fault fault = {};

        int r = dup2(report, REPORT_FD) < 0 || close_range(REPORT_FD + 1, UINT_MAX, 0) < 0
                        ? negative_errno()
                        : post(config, url, secret, event, &fault);
        if (r < 0)
                fault_ensure(&fault, r);
        _exit(write_all(REPORT_FD, fault.message, sizeof(fault.message)) < 0);
}

int post_event(const Config *config, const char *url, const char *secret, const json_t *event, Fault *fault) {
        char complaint[sizeof(fault->message)] = "the delivery was cut short";
        int ends[2];

        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
                return negative_errno();

        auto_fd int report = ends[0];
        pid_t child = checked(fork());
        if (child == 0)
                run_child(ends[1], config, url, secret, event);
        fd_close(&ends[1]);
        if (child < 0)
                return child;

        (void) task_read_exactly(report, complaint, sizeof(complaint), after(POST_TIME_MAX));
        (void) kill(child, SIGKILL);
        (void) waitpid(child, NULL, 0);
        return complaint[0] ? fail(fault, FAULT_UPSTREAM, "%.*s", (int) sizeof(complaint) - 1, complaint) : 0;
}
