/* diagnostics.c: collects the logs and the state for a support bundle. It reads no key, no setting's value
 * and nothing of a tenant's. Even so, it blanks whatever in a log looks like a secret. */
#include <regex.h>

#include "admin/admin.h"
#include "lib/base/program.h"
#include "lib/base/text.h"

#define TEXT_MAX (2 * MIB)
#define JOURNAL "journalctl", "--no-pager", "--output=short-iso-precise"

static const struct {
        const char *name, *argv[10];
} sources[] = {
        { "daemons.log", { JOURNAL, "--lines=5000", "--unit=space-*" } },
        { "warnings.log", { JOURNAL, "--lines=2000", "--priority=warning" } },
        { "kernel.log", { JOURNAL, "--lines=2000", "--dmesg" } },
        { "units.txt", { "systemctl", "list-units", "--all", "--plain", "--type=service,socket,timer" } },
        { "processes.txt", { "ps", "-eo", "pid,uid,stat,rss,time,etime,comm" } },
        { "memory.txt", { "cat", "/proc/meminfo" } },
        { "file-systems.txt", { "df", "--human-readable", "--print-type" } },
        { "pool.txt", { "btrfs", "filesystem", "usage", POOL } },
        { "addresses.txt", { "ip", "address" } },
        { "routes.txt", { "ip", "route" } },
};

/* Each pattern has one group, which is kept, and the rest of a match is blanked. A guest's console is among
 * them because a guest can print anything there. */
static const char *const secrets[] = {
        "(e2b_|dpt_|spt_|whsec_)[0-9A-Za-z+/=]+",
        "([a-z]://)[^[:space:]/]+@",
        "([a-z]://[^[:space:]/]+/)[^[:space:]]+",
        "(The console of [0-9a-f-]+ ends: ).+",
        /* A sandbox's ID opens its public ports, so only its first half is kept. That is a time, and enough
         * to tell sandboxes apart. */
        "([0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4})-?[0-9a-f]{4}-?[0-9a-f]{12}",
};

static int blank(const char *pattern, Buffer *text) {
        auto_buffer Buffer out = {};
        const char *start = buffer_data(text);
        regoff_t done = 0, end = (regoff_t) text->size;
        regex_t compiled;
        int r = 0;

        if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
                return -ENOMEM;
        for (regmatch_t match[2] = { { 0, end } };
             r >= 0 && regexec(&compiled, start, 2, match, REG_STARTEND) == 0;
             match[0] = (regmatch_t) { done, end }) {
                r = buffer_printf(&out, "%.*s[withheld]", match[1].rm_eo - done, start + done);
                done = match[0].rm_eo;
        }
        regfree(&compiled);
        if (r >= 0)
                r = buffer_append(&out, start + done, (size_t) (end - done));

        text->size = 0;
        return r < 0 ? r : buffer_append(text, buffer_data(&out), out.size);
}

/* If the program fails, its error takes the place of its output, so that the other files are still
 * collected. */
static json_t *collect(const char *const *argv) {
        auto_buffer Buffer text = {};
        Fault fault = {};

        int r = program_run(&(Program) { .argv = argv, .output = &text }, &fault);
        if (r < 0) {
                fault_ensure(&fault, r);
                (void) buffer_printf(&text, "%s\n", fault.message);
        }
        for (size_t i = 0; i < ELEMENTSOF(secrets); i++)
                if (blank(secrets[i], &text) < 0)
                        return NULL;

        buffer_consume(&text, text.size - MIN(text.size, TEXT_MAX));
        return json_text_lossy(buffer_data(&text), text.size);
}

int method_get_diagnostics(void *, const json_t *, IpcReply *reply, Fault *) {
        reply->body = json_pack("{s{}}", "files");
        for (size_t i = 0; i < ELEMENTSOF(sources); i++)
                if (json_object_set_new(field(reply->body, "files"), sources[i].name,
                                        collect(sources[i].argv)) < 0)
                        return -ENOMEM;
        return 0;
}
