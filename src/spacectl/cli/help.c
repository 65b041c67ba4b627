/* help.c: prints the help, the manual page and bash's completion from the tables of commands and options. */
#include "spacectl/cli/help.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

#define NAMING "Sandboxes, volumes, secrets, keys and organizations are named by ID or by unique name."

static const char *const variables[][2] = {
        { "SPACE_API_TOKEN", "The API key, in place of 'spacectl login'" },
        { "SPACE_API_URL", "The node; default: the login's, or " DEFAULT_API_URL },
        { "SPACE_DATA_PLANE_URL", "Where output is streamed from; default: the API's URL" },
        { "SPACE_CA_FILE", "The CA to trust, in place of the system's; see 'node trust'" },
        { "SPACE_BACKUP_PASSPHRASE", "For backup and restore, which otherwise ask" },
};

static const char *const statuses[][2] = {
        { "125", "spacectl failed; standard error says why" },
        { "124", "--timeout ended the program" },
        { "126, 127", "The program is not executable, or does not exist" },
        { "1", "From status and doctor: the node has a problem. From net check: denied" },
        { "Any other", "The program's own, or 128 and the signal that ended it" },
};

#define USAGE_OF(option) FORMAT("--%s %s", (option)->name, (option)->placeholder ? (option)->placeholder : "")

void help_print_overview(const Command *commands) {
        puts("Usage: spacectl COMMAND [OPTION...] [ARGUMENT...]\n\nCommands:");
        for (const Command *command = commands; command->name; command++)
                printf("  %-19s  %s\n", command->name, command->summary);
        puts("\n" NAMING
             "\n'spacectl COMMAND --help' lists a command's options. All take --json.\n\nEnvironment:");
        for (size_t i = 0; i < ELEMENTSOF(variables); i++)
                printf("  %-23s  %s\n", variables[i][0], variables[i][1]);
}

void help_print_command(const Command *command) {
        printf("Usage: spacectl %s [OPTION...] %s\n\n%s.\n\nOptions:\n", command->name, command->arguments,
               command->summary);
        for (OptionId id = 0; id < OPTION_COUNT; id++)
                if (command_takes(command, id))
                        printf("  %-22s  %s\n", USAGE_OF(&known_options[id]), known_options[id].help);
}

static void print_roff(const char *before, const char *text) {
        fputs(before, stdout);
        for (; *text; text++)
                fputs(*text == '-' ? "\\-" : *text == '\'' ? "\\(aq" : (char[]) { *text, '\0' }, stdout);
        putchar('\n');
}

static void print_term(const char *term, const char *meaning) {
        print_roff(".TP\n\\fB", FORMAT("%s\\fR", term));
        print_roff("\\&", FORMAT("%s.", meaning));
}

void help_print_manual(const Command *commands) {
        printf(".TH SPACECTL 1 %.10s \"SPACE node %s\"\n.SH NAME\nspacectl \\- use and manage a SPACE node\n.SH SYNOPSIS\n"
               ".B spacectl\nCOMMAND [OPTION...] [ARGUMENT...]\n.SH DESCRIPTION\n"
               "spacectl runs programs in sandboxes, and manages their node, through its HTTP API.\n" NAMING
               "\nA TIME is a number and one of s, m, h and d.\n.SH COMMANDS\n",
               timestamp_format(wall_clock()).text, release_version());
        for (const Command *command = commands; command->name; command++) {
                print_term(FORMAT("%s %s", command->name, command->arguments), command->summary);
                for (OptionId id = 0; id < OPTION_COUNT; id++)
                        if (command->options & BIT(id))
                                print_roff("[--", FORMAT("%s]", known_options[id].name));
        }

        puts(".SH OPTIONS");
        for (OptionId id = 0; id < OPTION_COUNT; id++)
                print_term(USAGE_OF(&known_options[id]), known_options[id].help);
        puts(".SH ENVIRONMENT");
        for (size_t i = 0; i < ELEMENTSOF(variables); i++)
                print_term(variables[i][0], variables[i][1]);
        puts(".SH FILES");
        print_term("~/.config/spacectl/login.json",
                   "What 'spacectl login' has stored; XDG_CONFIG_HOME moves it");
        puts(".SH EXIT STATUS");
        for (size_t i = 0; i < ELEMENTSOF(statuses); i++)
                print_term(statuses[i][0], statuses[i][1]);
}

static const char completer[] =
        "    local word=${COMP_WORDS[COMP_CWORD]} first=${COMP_WORDS[1]} name command='' choices='' skip=1\n"
        "    ((COMP_CWORD > 1)) && [[ -n $first && -n ${options[$first]} ]] && command=$first\n"
        "    name=\"$first ${COMP_WORDS[2]}\"\n"
        "    ((COMP_CWORD > 2)) && [[ -n ${options[$name]} ]] && command=$name skip=2\n"
        "    if [[ -z $command ]]; then\n"
        "        for name in \"${!options[@]}\"; do\n"
        "            ((COMP_CWORD == 1)) && choices+=\" ${name%% *}\"\n"
        "            ((COMP_CWORD == 2)) && [[ $name == \"$first \"* ]] && choices+=\" ${name#* }\"\n"
        "        done\n"
        "    elif [[ $word == -* ]]; then\n"
        "        choices=${options[$command]}\n"
        "    elif [[ ${arguments[$command]} == SANDBOX...* ]] ||\n"
        "        { [[ ${arguments[$command]} == SANDBOX* ]] && ((COMP_CWORD == skip + 1)); }; then\n"
        "        # compgen would expand a name, which somebody else may have chosen.\n"
        "        choices=$(\"$1\" ls 2>/dev/null | awk 'NR > 1 { print $1; print $2 }' | grep -xE '[[:alnum:]_][[:alnum:]_.-]*')\n"
        "    fi\n"
        "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\" | sort -u)\n"
        "}\n"
        "complete -o default -F _spacectl spacectl";

void help_print_completion(const Command *commands) {
        puts("_spacectl() {\n    local -A options=(");
        for (const Command *command = commands; command->name; command++) {
                printf("        ['%s']='", command->name);
                for (OptionId id = 0; id < OPTION_COUNT; id++)
                        if (command_takes(command, id))
                                printf(" --%s", known_options[id].name);
                puts("'");
        }
        puts("    ) arguments=(");
        for (const Command *command = commands; command->name; command++)
                printf("        ['%s']='%s'\n", command->name, command->arguments);
        printf("    )\n%s\n", completer);
}
