/* helper.c: starts a helper as the right user or inside a volume, and gives it blocking I/O on its
 * connection. */
#include "agent/helper.h"

#include <linux/securebits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "agent/calls.h"
#include "agent/files/files.h"
#include "agent/process/cgroup.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define BATCH_SIZE (48 * KIB)

json_t *name_to_json(const char *name) {
        json_t *exact = json_string(name);
        auto_free char *copy = exact ? NULL : strdup(name);

        if (copy)
                text_make_printable(copy);
        return exact ? exact : json_string(copy);
}

json_t *helper_failure(int error, const char *doing, const char *path) {
        static const struct {
                int error;
                const char *name;
        } names[] = {
                { ENOENT, "no_such_path" },
                { EEXIST, "exists" },
                { ENOTEMPTY, "not_empty" },
                { ENOTDIR, "not_directory" },
                { EISDIR, "is_directory" },
                { EACCES, "denied" },
                { EPERM, "denied" },
                { EROFS, "denied" },
                { ENOSPC, "no_space" },
                { EDQUOT, "no_space" },
                { EFBIG, "no_space" },
                { EINVAL, "invalid" },
                { ELOOP, "invalid" },
                { ENAMETOOLONG, "invalid" },
                { EXDEV, "invalid" },
                { EBUSY, "invalid" },
                { ETXTBSY, "invalid" },
                { ENXIO, "invalid" },
                { ECONNREFUSED, "port_closed" },
        };
        const char *name = "failed";

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                if (names[i].error == -error)
                        name = names[i].name;
        return json_pack("{ss so}", "error", name, "message",
                         name_to_json(FORMAT("cannot %s %.300s: %s", doing, path, strerror(-error))));
}

void helper_resolve(const Helper *helper, const char *path, char out[2 * PATH_MAX]) {
        bool is_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
        char whole[2 * PATH_MAX], *rest = whole;
        size_t length = 0;

        text_set(whole, "/%s/%s", path[0] == '/' ? "" : helper->home, path + is_home);
        for (const char *part; (part = strsep(&rest, "/"));)
                if (streq(part, "..")) {
                        const char *slash = memrchr(out, '/', length);

                        length = slash ? (size_t) (slash - out) : 0;
                } else if (!STR_IN_SET(part, "", "."))
                        length += strlen(
                                text_format(out + length, 2 * (size_t) PATH_MAX - length, "/%s", part));

        out[0] = '/';
        out[MAX(length, 1)] = '\0';
}

int helper_send(Helper *helper, json_t *message) {
        auto_json json_t *owned = message;
        auto_buffer Buffer frame = {};

        helper->has_answered = true;
        int r = owned ? frame_append_json(&frame, owned) : -ENOMEM;
        return r < 0 ? r : write_all(helper->fd, buffer_data(&frame), frame.size);
}

/* Consumes the reply. After a failure in mid-call, the host may have more data on its way. */
static int send_last_reply(Helper *helper, json_t *reply) {
        bool is_ready = helper->is_kept && !(helper->has_answered && field(reply, "error"));

        int r = helper_send(helper, is_ready ? json_merge(reply, json_pack("{ss}", "ready", READY_FOR_FILES))
                                             : reply);
        helper->is_ready = is_ready && r >= 0;
        return r;
}

int helper_send_size(Helper *helper, int64_t size) {
        return send_last_reply(helper, json_pack("{sI}", "size", (json_int_t) size));
}

ssize_t helper_send_data(void *userdata, const void *data, size_t size) {
        Helper *helper = userdata;
        auto_buffer Buffer frame = {};

        size = MIN(size, FRAME_OUTPUT_MAX);
        int r = frame_append_output(&frame, FRAME_STDOUT, ++helper->seq, data, size);
        if (r >= 0)
                r = write_all(helper->fd, buffer_data(&frame), frame.size);
        return r < 0 ? r : (ssize_t) size;
}

ssize_t helper_receive_data(void *userdata, const void **ret_data) {
        Helper *helper = userdata;
        Frame frame;
        int r;

        buffer_consume(&helper->input, helper->consumed);
        helper->consumed = 0;
        while ((r = frame_parse(&helper->input, KIB, &frame)) == 0) {
                ssize_t count = buffer_read(&helper->input, helper->fd, 4 * FRAME_OUTPUT_MAX);
                if (count <= 0)
                        return -ECONNRESET;
        }
        /* The frame that ends the data stays in the buffer, so a later call finds the end again. */
        if (r < 0 || frame.type == FRAME_JSON)
                return MIN(r, 0);

        helper->consumed = frame.wire_size;
        *ret_data = frame.data;
        return (ssize_t) frame.size;
}

int helper_flush_items(Helper *helper) {
        helper->batch_size = 0;
        return helper->batch ? helper_send(helper, json_pack("{so}", "items", TAKE_PTR(helper->batch))) : 0;
}

int helper_add_item(Helper *helper, json_t *item) {
        if (!helper->batch)
                helper->batch = json_array();

        helper->batch_size += json_dumpb(item, NULL, 0, JSON_COMPACT);
        if (json_array_append_new(helper->batch, item) < 0)
                return -ENOMEM;
        return helper->batch_size < BATCH_SIZE ? 0 : helper_flush_items(helper);
}

json_t *unknown_user(const char *name) {
        return json_pack("{ss so}", "error", "unknown_user", "message",
                         name_to_json(FORMAT("invalid username: '%.300s'", name)));
}

/* Confines the helper to the volume, so that no symbolic link leads out of it. All that it makes there,
 * parent directories too, gets the request's owner. */
static json_t *enter_volume(Helper *helper) {
        text_set(helper->home, "/");
        if (fchdir(helper->extra_fd) < 0 || chroot(".") < 0 ||
            prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 ||
            setgid((gid_t) field_int(helper->request, "gid")) < 0 ||
            setuid((uid_t) field_int(helper->request, "uid")) < 0)
                return helper_failure(negative_errno(), "enter", "the volume");
        return NULL;
}

static json_t *take_identity(Helper *helper, const json_t *activation) {
        const char *name = field_text_or(helper->request, "user", field_text_or(activation, "user", "root"));
        const struct passwd *user = find_user(name);

        if (!user)
                return unknown_user(name);
        text_set(helper->home, "%s", user->pw_dir);

        /* A privileged helper keeps root's capabilities, so it may touch anything while what it makes still
         * belongs to the user. */
        if ((field_bool(helper->request, "privileged") &&
             prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0) ||
            join_groups_of(user) < 0 ||
            setresuid(user->pw_uid, user->pw_uid, helper->is_kept ? 0 : user->pw_uid) < 0)
                return helper_failure(negative_errno(), "become", name);
        return NULL;
}

/* Sends the whole answer. The failure is that of the helper's own start, or NULL. */
static int serve_call(Helper *helper, const json_t *activation, HelperWork work, json_t *failure) {
        json_t *reply = failure                            ? failure
                        : field(helper->request, "volume") ? enter_volume(helper)
                        : field(helper->request, "path")   ? take_identity(helper, activation)
                                                           : NULL;
        if (!reply) {
                helper_resolve(helper, field_text_or(helper->request, "path", ""), helper->path);
                reply = work(helper);
        }
        if (field(helper->request, "volume") && field_bool(helper->request, "sync") && reply &&
            !field(reply, "error") && syncfs(helper->extra_fd) < 0)
                reply = helper_failure(negative_errno(), "sync", "the volume");

        int r = reply ? helper_flush_items(helper) : -ENODATA;
        return r < 0 ? r : send_last_reply(helper, reply);
}

/* Between calls the helper is root again. So each call gets its user's groups as they are then, and a helper
 * that waits is no process of that user's, which would make usermod refuse its work. */
static json_t *await_next_request(Helper *helper) {
        Frame frame;
        int r;

        if (setresuid(0, 0, 0) < 0 || prctl(PR_SET_SECUREBITS, 0) < 0)
                return NULL;

        forget_owners();
        buffer_consume(&helper->input, helper->input.size);
        while ((r = frame_parse(&helper->input, FRAME_REQUEST_MAX, &frame)) == 0)
                if (buffer_read(&helper->input, helper->fd, 16 * KIB) <= 0)
                        return NULL;

        json_t *request = r > 0 ? frame_to_json(&frame) : NULL;
        buffer_consume(&helper->input, helper->input.size);
        return request;
}

static void serve_further_calls(Helper *helper, const Agent *agent) {
        while (helper->is_ready) {
                auto_json json_t *request = await_next_request(helper);
                HelperWork work = call_find_file_work(agent, request);
                if (!work)
                        _exit(EXIT_SUCCESS);

                helper->request = request;
                helper->consumed = 0;
                helper->seq = 0;
                helper->has_answered = helper->is_ready = false;
                if (serve_call(helper, agent->activation, work, NULL) < 0 && !helper->is_ready)
                        _exit(EXIT_SUCCESS);
        }
}

static _Noreturn void run_child(Helper *helper, const Agent *agent, uint64_t group, HelperWork work) {
        (void) signal(SIGPIPE, SIG_IGN);
        umask(022);
        close_all_but(helper->fd, helper->extra_fd < 0 ? helper->fd : helper->extra_fd);

        int r = checked(fcntl(helper->fd, F_SETFL, 0));
        if (r >= 0 && group != GROUP_NONE)
                r = cgroup_enter(group);

        helper->is_kept = r >= 0 && field_bool(helper->request, "keep") &&
                          is_file_call(field_text(helper->request, "call"), helper->request);
        r = serve_call(helper, agent->activation, work,
                       r < 0 ? helper_failure(r, "enter", "the sandbox") : NULL);
        if (r < 0 && !helper->is_ready)
                _exit(EXIT_SUCCESS);
        serve_further_calls(helper, agent);

        /* Leaving data unread would reset the connection, and take the reply with it. */
        while (buffer_read(&helper->input, helper->fd, FRAME_OUTPUT_MAX) > 0)
                buffer_consume(&helper->input, helper->input.size);
        _exit(EXIT_SUCCESS);
}

int helper_start(Connection *connection, const json_t *request, uint64_t group, int keep, HelperWork work) {
        int fd = sd_event_source_get_io_fd(connection->socket), pid = checked(fork());

        if (pid == 0)
                run_child(&(Helper) { .fd = fd, .extra_fd = keep, .request = request }, connection->agent,
                          group, work);
        connection->complete = pid > 0;
        return pid;
}
