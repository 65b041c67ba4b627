/* api.c: makes API calls, retries those that are safe to repeat, waits for operations, and turns names into
 * IDs. */
#include "spacectl/client/api.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/progress.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/login.h"

#define ATTEMPTS_MAX 8
#define FIRST_CONTACT_ATTEMPTS_MAX 3
#define POLL_FIRST (25 * MSEC)
#define POLL_MAX (400 * MSEC)
#define PEEK_TIMEOUT (20 * SEC)
#define PAGE_LIMIT "1000"
#define TOKEN_LENGTH_MAX 400

DEFINE_CLEANUP(char *, curl_free)

static const char *getenv_or(const char *name, const char *fallback) {
        const char *value = getenv(name);
        return value && *value ? value : fallback;
}

int api_use_token(Api *api, const char *token) {
        api->token = token;
        return text_is_made_of(token, LETTERS DIGITS "-._~+/=", 1, TOKEN_LENGTH_MAX)
                       ? 0
                       : report(-EINVAL, "%s is not an API key; look for stray spaces or quotes",
                                token == getenv("SPACE_API_TOKEN") ? "SPACE_API_TOKEN" : "that");
}

int api_init(Api *api, bool needs_key) {
        const json_t *login = login_stored();
        const char *url = getenv_or("SPACE_API_URL", field_text_or(login, "url", DEFAULT_API_URL));

        /* A stored token is sent only to the node that it came from. */
        const char *token =
                getenv_or("SPACE_API_TOKEN", field_is(login, "url", url) ? field_text(login, "token") : NULL);
        if (needs_key && !token)
                return report(
                        -ENOKEY,
                        "SPACE_API_TOKEN is not set; run 'spacectl login', or for a local node '. build/node.env'");
        if (api_use_token(api, needs_key ? token : "none") < 0)
                return -EINVAL;

        int r = origin_init(&api->management, "SPACE_API_URL", url);
        if (r < 0)
                return r;
        return origin_init(&api->data_plane, "SPACE_DATA_PLANE_URL", getenv_or("SPACE_DATA_PLANE_URL", url));
}

void api_done(Api *api) {
        origin_done(&api->management);
        origin_done(&api->data_plane);
        *api = (Api) {};
}

/* A signal does not cut a call short: its answer may name a sandbox that must then be deleted. */
static int call(Api *api, Request request, json_t **ret) {
        bool repeatable = request.header || request.is_lookup || streq(request.method, "GET");

        request.origin = &api->management;
        request.token = api->token;
        request.accept = "application/json";

        for (unsigned attempts = 1;; attempts++) {
                auto_cleanup(transfer_done) Transfer transfer = {};
                int r = transfer_start(&transfer, &request);
                if (r < 0)
                        return r;

                auto_json json_t *answer = transfer_finish(&transfer);
                api->seen |= !transfer_never_arrived(&transfer);
                if ((answer && transfer.status / 100 == 2) || transfer.status == 204) {
                        if (ret)
                                *ret = TAKE_PTR(answer);
                        return 0;
                }

                if (request.is_lookup &&
                    STR_IN_SET(error_detail(answer, "reason"), "no_such_path", "not_directory"))
                        return -ENOENT;

                bool had_no_effect = transfer_never_arrived(&transfer) || transfer.status == 429;
                if (attempts >= (api->seen ? ATTEMPTS_MAX : FIRST_CONTACT_ATTEMPTS_MAX) ||
                    !(repeatable || had_no_effect) || !transfer_may_retry(&transfer, answer)) {
                        transfer_report(&transfer, request.origin, answer);
                        return -EREMOTEIO;
                }
                (void) poll(NULL, 0, (int) (transfer_retry_delay(&transfer, attempts) / MSEC));
        }
}

int api_get(Api *api, const char *path, json_t **ret) {
        return call(api, (Request) { .method = "GET", .path = path }, ret);
}

int api_change(Api *api, const char *method, const char *path, const json_t *body, json_t **ret) {
        const char *header = FORMAT("Idempotency-Key: spacectl-%s", uuid_new().text);
        bool may_wait = field(body, "wait_for_capacity") || field(body, "image") ||
                        field(json_array_get(field(body, "sandboxes"), 0), "image");

        return call(api,
                    (Request) { .method = method,
                                .path = path,
                                .body = body,
                                .header = header,
                                .silence_max = may_wait ? JOB_SILENCE_MAX : 0 },
                    ret);
}

int api_change_once(Api *api, const char *method, const char *path, const json_t *body, json_t **ret) {
        return call(api, (Request) { .method = method, .path = path, .body = body }, ret);
}

int api_look_up(Api *api, const char *path, const json_t *body, json_t **ret) {
        return call(api, (Request) { .method = "POST", .path = path, .body = body, .is_lookup = true }, ret);
}

json_t *api_peek(Api *api, const char *path) {
        Request request = { &api->management,           "GET", path, api->token, "application/json",
                            .silence_max = PEEK_TIMEOUT };
        auto_cleanup(transfer_done) Transfer transfer = {};
        auto_json json_t *answer =
                transfer_start(&transfer, &request) < 0 ? NULL : transfer_finish(&transfer);

        return transfer.status == 200 ? TAKE_PTR(answer) : NULL;
}

int api_send(Api *api, Request request, int fd, void (*show)(int64_t sent, int64_t total), json_t **ret) {
        auto_cleanup(transfer_done) Transfer transfer = {};
        struct stat status;

        request.origin = &api->management;
        request.token = request.token ? request.token : api->token;
        request.accept = "application/json";
        request.upload = fd;
        /* The files of /proc claim to be empty. */
        request.upload_size = fstat(fd, &status) >= 0 && S_ISREG(status.st_mode) && status.st_size > 0
                                      ? status.st_size - lseek(fd, 0, SEEK_CUR)
                                      : -1;
        request.silence_max = JOB_SILENCE_MAX;

        int r = transfer_start(&transfer, &request);
        while (r >= 0 && !transfer.ended) {
                transfer_pull(&transfer, -EBADF);
                show(transfer.sent, request.upload_size);
        }
        progress_end();
        if (r < 0)
                return r;
        if (transfer.result == CURLE_ABORTED_BY_CALLBACK || transfer.result == CURLE_READ_ERROR)
                return report(-EIO, "what was being sent cannot be read to its end");

        auto_json json_t *answer = transfer_finish(&transfer);
        if (!answer || transfer.status / 100 != 2) {
                transfer_report(&transfer, request.origin, answer);
                return -EREMOTEIO;
        }
        api->seen = true;
        if (ret)
                *ret = TAKE_PTR(answer);
        return 0;
}

static void log_progress(int64_t sent, int64_t total) {
        if (total > (int64_t) MIB)
                report_progress("sending", (int) (sent * 100 / total));
}

int api_upload(Api *api, Request request, const char *file, json_t **ret) {
        auto_fd int fd = open(file, O_RDONLY | O_CLOEXEC);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
                return report(negative_errno(), "cannot read %s: %s", file, strerror(errno));
        if (S_ISDIR(status.st_mode))
                return report(-EISDIR, "%s is a directory", file);
        return api_send(api, request, fd, log_progress, ret);
}

static int report_outcome(const json_t *operation) {
        const json_t *error = field(operation, "terminal_error");
        const char *state = field_text_or(operation, "state", "unknown");
        const char *message = json_is_string(error) ? json_string_value(error) : field_text(error, "message");

        return report(-EREMOTEIO, "%s of %s did not succeed: %s (%s)",
                      field_text_or(operation, "kind", "a change"),
                      field_text_or(operation, "target_id", "the sandbox"), message ? message : state,
                      field_text_or(operation, "terminal_error_code", state));
}

int api_await(Api *api, const json_t *handle, json_t **ret) {
        return api_await_below(api, "/v1", handle, ret);
}

int api_await_below(Api *api, const char *prefix, const json_t *handle, json_t **ret) {
        Id id;
        int r = id_from_field(handle, "operation_id", &id);
        if (r < 0)
                return r;

        auto_json json_t *operation = json_incref(field(handle, "operation"));
        usec_t interval = POLL_FIRST;
        while (!operation || STR_IN_SET(field_text(operation, "state"), "queued", "running")) {
                if (interrupt_sleep(interval))
                        return -EINTR;
                interval = MIN(2 * interval, POLL_MAX);

                json_decref(TAKE_PTR(operation));
                r = api_get(api, FORMAT("%s/operations/%s", prefix, id.text), &operation);
                if (r < 0)
                        return r;
        }
        if (!field_is(operation, "state", "succeeded"))
                return report_outcome(operation);

        if (ret)
                *ret = TAKE_PTR(operation);
        return 0;
}

int api_list(Api *api, const Collection *collection, json_t **ret) {
        auto_json json_t *items = json_array();
        auto_cleanup(curl_freep) char *cursor = NULL;

        for (;;) {
                auto_free char *path = NULL;
                if (asprintf(&path, "%s%climit=" PAGE_LIMIT "%s%s", collection->path,
                             strchr(collection->path, '?') ? '&' : '?', cursor ? "&cursor=" : "",
                             cursor ? cursor : "") < 0)
                        return report_oom();

                auto_json json_t *page = NULL;
                int r = api_get(api, path, &page);
                if (r < 0)
                        return r;
                if (json_array_extend(items, field(page, "data")) < 0)
                        return report(-EBADMSG, "the answer to %s is not a page", collection->path);

                const char *next = field_text(page, "next_cursor");
                if (!next)
                        break;
                curl_free(cursor);
                cursor = curl_easy_escape(NULL, next, 0);
                if (!cursor)
                        return report_oom();
        }

        *ret = TAKE_PTR(items);
        return 0;
}

int id_from_field(const json_t *object, const char *key, Id *ret) {
        const char *text = field_text(object, key);

        if (!text_is_made_of(text, LETTERS DIGITS "_-", 1, sizeof(ret->text) - 1))
                return report(-EBADMSG, "the server's answer has no usable '%s'", key);
        text_set(ret->text, "%s", text);
        return 0;
}

int id_from_name(const char *name, const char *noun, Id *ret) {
        if (!text_is_made_of(name, LETTERS DIGITS "._-", 1, sizeof(ret->text) - 1) || name[0] == '.')
                return report(-EINVAL, "a %s's name is made of letters, digits, dots, - and _, unlike '%s'",
                              noun, name);
        text_set(ret->text, "%s", name);
        return 0;
}

int api_resolve(Api *api, const Collection *collection, const char *name, Id *ret) {
        const char *suffix = startswith(name, collection->id_prefix);
        Uuid uuid;
        if (suffix && uuid_parse(suffix, &uuid) >= 0) {
                text_set(ret->text, "%s%s", collection->id_prefix, uuid.text);
                return 0;
        }

        auto_json json_t *items = NULL;
        int r = api_list(api, collection, &items);
        if (r < 0)
                return r;

        const json_t *found = NULL;
        for (size_t i = 0; i < json_array_size(items); i++) {
                if (!field_is(json_array_get(items, i), collection->name_key ? collection->name_key : "name",
                              name))
                        continue;
                if (found)
                        return report(-ENOTUNIQ,
                                      "more than one %s is called '%s'; take its ID from 'spacectl %s'",
                                      collection->noun, name, collection->list_command);
                found = json_array_get(items, i);
        }
        if (!found)
                return report(-ENOENT, "no %s is called '%s'; see 'spacectl %s'", collection->noun, name,
                              collection->list_command);
        return id_from_field(found, "id", ret);
}
