/* main.c: spacectl, the command line over the public API. */
#include <locale.h>

#include "commands.h"
#include "lib/base/version.h"
#include "report.h"

#define EXIT_OWN_FAILURE 125

#define CREATE_OPTIONS                                                                                       \
        (BIT(OPTION_TEMPLATE) | BIT(OPTION_NAME) | BIT(OPTION_VCPU) | BIT(OPTION_MEMORY) |                   \
         BIT(OPTION_DISK) | BIT(OPTION_ENV) | BIT(OPTION_IDLE_TIMEOUT))
#define EXEC_OPTIONS (BIT(OPTION_USER) | BIT(OPTION_CWD) | BIT(OPTION_TIMEOUT))

/* clang-format off */
static const Command commands[] = {
        { "run", "[--] PROGRAM [ARGUMENT...]", "Run a program in a new sandbox, then delete the sandbox",
          command_run, CREATE_OPTIONS | EXEC_OPTIONS | BIT(OPTION_KEEP), 1, REST_IS_PROGRAM },
        { "create", "", "Create a sandbox, wait until it runs, and print its ID",
          command_create, CREATE_OPTIONS, 0, REST_NONE },
        { "ls", "", "List sandboxes, newest first",
          command_list, 0, 0, REST_NONE },
        { "exec", "SANDBOX [--] PROGRAM [ARGUMENT...]", "Run a program in a sandbox",
          command_exec, EXEC_OPTIONS | BIT(OPTION_ENV), 2, REST_IS_PROGRAM },
        { "pause", "SANDBOX...", "Freeze, with the memory left in place",
          command_action, 0, 1, REST_REPEATS },
        { "suspend", "SANDBOX...", "Save memory and disk, and end the VM",
          command_action, 0, 1, REST_REPEATS },
        { "wake", "SANDBOX...", "Run again, from any state",
          command_action, 0, 1, REST_REPEATS },
        { "stop", "SANDBOX...", "End the VM and keep only the disk",
          command_action, 0, 1, REST_REPEATS },
        { "start", "SANDBOX...", "Boot a stopped sandbox",
          command_action, 0, 1, REST_REPEATS },
        { "rm", "SANDBOX...", "Delete sandboxes with their disks",
          command_remove, 0, 1, REST_REPEATS },
        { "key create", "NAME", "Create an API key and print it, this once",
          command_key_create, BIT(OPTION_ROLE) | BIT(OPTION_ORG), 1, REST_NONE },
        { "key ls", "", "List API keys",
          command_key_list, 0, 0, REST_NONE },
        { "key rm", "KEY...", "Revoke API keys",
          command_key_remove, 0, 1, REST_REPEATS },
        { "org create", "NAME", "Create an organization and print its ID",
          command_org_create, 0, 1, REST_NONE },
        { "org ls", "", "List organizations",
          command_org_list, 0, 0, REST_NONE },
        { "status", "", "Show whether the node is ready, its driver, and how full it is",
          command_status, 0, 0, REST_NONE },
        {},
};
/* clang-format on */

static void print_overview(void) {
        puts("Usage: spacectl COMMAND [OPTION...] [ARGUMENT...]\n\nCommands:");
        for (const Command *command = commands; command->name; command++)
                printf("  %-12s%s\n", command->name, command->summary);
        puts("\nSandboxes, keys and organizations are named by ID or by unique name.\n"
             "'spacectl COMMAND --help' lists a command's options. All take --json.\n"
             "\nEnvironment:\n"
             "  SPACE_API_TOKEN       The API key\n"
             "  SPACE_API_URL         Default " DEFAULT_API_URL "\n"
             "  SPACE_DATA_PLANE_URL  Where output is streamed from; default: the API's URL");
}

static int run(int argc, char **argv) {
        auto_cleanup(options_done) Options options = {};
        int r = options_parse(commands, argc, argv, &options);
        if (r < 0)
                return r;

        if (options.value[OPTION_VERSION]) {
                printf("spacectl %s\n", release_version());
                return 0;
        }
        if (options.value[OPTION_HELP]) {
                if (options.command)
                        options_print_help(options.command);
                else
                        print_overview();
                return 0;
        }

        auto_cleanup(api_done) Api api = {};
        r = api_init(&api);
        return r < 0 ? r : options.command->run(&api, &options);
}

int main(int argc, char **argv) {
        /* Decides which characters of a name are printable. */
        (void) setlocale(LC_CTYPE, "");

        int r = run(argc, argv);
        if (fflush(stdout) != 0 || ferror(stdout))
                r = report(-EIO, "cannot write the output: %s", strerror(errno));
        return r < 0 ? EXIT_OWN_FAILURE : r;
}
