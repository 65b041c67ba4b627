/* ssh.c: SSH into a sandbox, through a command that serves one connection on its standard input and output.
 *
 * The API's key and TLS have proved both ends before SSH begins. So the server asks for no key, and its own
 * is made for the one connection and not worth remembering. */
#include <limits.h>
#include <signal.h>

#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/sandbox/exec.h"

#define SERVER "/lib/modules/.space/serve-ssh"
#define HOST_SUFFIX ".sandbox"
/* ssh always sends a login. This one stands for the template's user. */
#define DEFAULT_LOGIN "default"

static const char *const settings[] = {
        ("User " DEFAULT_LOGIN),
        "StrictHostKeyChecking no",
        "UserKnownHostsFile /dev/null",
        "LogLevel ERROR",
};

/* ssh expands each % in the command, and then gives it to a shell. */
static int format_proxy_setting(Buffer *out) {
        char path[PATH_MAX];

        /* A wrapper that starts spacectl through a loader passes its own path as the name. */
        if (!realpath(strchr(program_invocation_name, '/') ? program_invocation_name : "/proc/self/exe",
                      path))
                return report(negative_errno(), "cannot find spacectl's own path: %s", strerror(errno));

        int r = buffer_append_text(out, "ProxyCommand '");
        for (const char *c = path; r >= 0 && *c; c++)
                r = *c == '\''  ? buffer_append_text(out, "'\\''")
                    : *c == '%' ? buffer_append_text(out, "%%")
                                : buffer_append(out, c, 1);
        return r < 0 || buffer_printf(out, "' ssh-proxy --user '%%r' '%%n'") < 0 ? report_oom() : 0;
}

int command_ssh_config(Api *, const Options *) {
        auto_buffer Buffer proxy = {};

        int r = format_proxy_setting(&proxy);
        if (r < 0)
                return r;

        printf("Host *" HOST_SUFFIX "\n    %s\n", buffer_data(&proxy));
        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                printf("    %s\n", settings[i]);
        return 0;
}

int command_ssh(Api *api, const Options *options) {
        auto_free const char **argv =
                calloc(2 * ELEMENTSOF(settings) + options->argument_count + 8, sizeof(char *));
        auto_buffer Buffer proxy = {};
        size_t count = 0;
        Id sandbox;

        int r = argv ? api_resolve(api, &sandboxes, options->arguments[0], &sandbox) : report_oom();
        if (r >= 0)
                r = format_proxy_setting(&proxy);
        if (r < 0)
                return r;

        /* Of two values for one setting, ssh takes the first. */
        argv[count++] = "ssh";
        argv[count++] = "-l";
        argv[count++] = options->value[OPTION_USER] ?: DEFAULT_LOGIN;
        argv[count++] = "-o";
        argv[count++] = buffer_data(&proxy);
        for (size_t i = 0; i < ELEMENTSOF(settings); i++) {
                argv[count++] = "-o";
                argv[count++] = settings[i];
        }
        argv[count++] = "--";
        argv[count++] = FORMAT("%s" HOST_SUFFIX, sandbox.text);
        for (size_t i = 1; i < options->argument_count; i++)
                argv[count++] = options->arguments[i];

        execvp(argv[0], (char *const *) argv);
        return report(negative_errno(), "cannot run ssh, the OpenSSH client: %s", strerror(errno));
}

int command_ssh_proxy(Api *api, const Options *options) {
        const char *host = options->arguments[0], *suffix = strrchr(host, '.'),
                   *login = options->value[OPTION_USER] ?: DEFAULT_LOGIN;
        auto_free char *name =
                strndup(host, streq(suffix, HOST_SUFFIX) ? (size_t) (suffix - host) : strlen(host));
        Options server = { .value[OPTION_USER] = streq(login, DEFAULT_LOGIN) ? NULL : login,
                           .arguments = (const char *[]) { SERVER, login },
                           .argument_count = 2 };
        Id sandbox;

        int r = name ? api_resolve(api, &sandboxes, name, &sandbox) : report_oom();
        /* ssh hangs up on this process as it exits. By then the end of the input has told the server. */
        (void) signal(SIGHUP, SIG_IGN);
        if (r >= 0)
                r = interrupt_catch();
        /* A kill would take along what the user has left running in the background. */
        if (r >= 0)
                r = exec_program(api, &server, &sandbox, 0, SIGHUP);
        if (r == EXIT_NOT_FOUND)
                notice("a guest that an earlier release booted has no SSH server; stop and start the sandbox");
        return r;
}
