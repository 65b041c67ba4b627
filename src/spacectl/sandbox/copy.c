/* copy.c: the cp command, and what its two directions share. */
#include "spacectl/sandbox/copy.h"

#include "lib/base/text.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

DEFINE_CLEANUP(char *, curl_free)

char *remote_route(const Remote *remote, const char *verb, const char *more) {
        auto_cleanup(curl_freep) char *path = curl_easy_escape(NULL, remote->path, 0);
        auto_cleanup(curl_freep) char *user = curl_easy_escape(NULL, remote->user ? remote->user : "", 0);
        char *route = NULL;

        return !path || !user ||
                               asprintf(&route, "%s/%s/files:%s?path=%s%s%s%s", sandboxes.path,
                                        remote->sandbox.text, verb, path, user[0] ? "&user=" : "", user,
                                        more) < 0
                       ? NULL
                       : route;
}

int remote_look_up(const Remote *remote, const char *verb, json_t **ret) {
        auto_json json_t *body = json_pack("{ss ss*}", "path", remote->path, "user", remote->user);

        return body ? api_look_up(remote->api,
                                  FORMAT("%s/%s/files:%s", sandboxes.path, remote->sandbox.text, verb), body,
                                  ret)
                    : report_oom();
}

char *copy_destination(const char *source, const char *target, bool target_is_directory) {
        size_t end = strlen(source);
        char *path = NULL;

        while (end > 0 && source[end - 1] == '/')
                end--;

        const char *slash = memrchr(source, '/', end), *start = slash ? slash + 1 : source;
        const char *name = FORMAT("%.*s", (int) (source + end - start), start);
        if (!(target_is_directory || target[strlen(target) - 1] == '/') ||
            STR_IN_SET(name, "", ".", "..", "~"))
                return strdup(target);
        return asprintf(&path, "%s/%s", streq(target, "/") ? "" : target, name) < 0 ? NULL : path;
}

/* As for scp, a colon before any slash ends a sandbox's name. */
static const char *find_colon(const char *argument) {
        size_t length = strcspn(argument, ":/");

        return length > 0 && argument[length] == ':' ? argument + length : NULL;
}

int command_copy(Api *api, const Options *options) {
        const char *source = options->arguments[0], *target = options->arguments[1];
        const char *remote_name = find_colon(source) ? source : target, *colon = find_colon(remote_name);

        if (!colon || (find_colon(source) && find_colon(target)) || !source[0] || !target[0])
                return report(-EINVAL, "one of the two must be SANDBOX:PATH, and the other a local path");

        Remote remote = { api, .path = colon[1] ? colon + 1 : "~", .user = options->value[OPTION_USER] };
        int r = api_resolve(api, &sandboxes, FORMAT("%.*s", (int) (colon - remote_name), remote_name),
                            &remote.sandbox);
        if (r < 0)
                return r;
        return remote_name == source ? copy_out(&remote, target) : copy_in(source, &remote);
}
