/* script.h: the node's own shell scripts, as it runs them in a guest. A script's text is a constant. Whatever
 * comes from a caller reaches it only as an argument, so it never becomes shell syntax. */
#pragma once

#include "lib/service/workspace/command.h"

/* Begins a script that uses those programs. It fails with the name of the first that the guest lacks. */
#define SCRIPT_NEEDS(programs)                                                                               \
        "for program in " programs "; do\n"                                                                  \
        "  command -v $program >/dev/null ||\n"                                                              \
        "    { echo \"this needs the program $program, which the sandbox lacks\" >&2; exit 127; }\n"         \
        "done\n"

/* Takes a path from the arguments, and defines walk, which applies a find expression to all below that path,
 * or to the path itself if it is a file. The path must not begin with a dash. */
#define SCRIPT_WALKS                                                                                         \
        "top=$1; shift\n"                                                                                    \
        "depth=0; [ -d \"$top\" ] && depth=1\n"                                                              \
        "walk() { find -H \"$top\" -xdev -mindepth $depth \"$@\"; }\n"

/* The command that runs a script with those arguments, which it consumes. */
json_t *script_command(const char *script, json_t *arguments);

/* The start of a find expression that passes over whatever has one of those names, which may be globs. */
json_t *find_skipping(const json_t *names);

/* Runs such a command, which it consumes, in cwd or else in the working directory. The report keeps up to max
 * bytes of the output in out.head. A script that writes more, or that outlasts the deadline, is killed and
 * has no status. One that exits with other than 0 fails the call with what it wrote to standard error. */
int script_run(const Workspace *workspace, json_t *command, const char *cwd, size_t max,
               CommandReport *report);

/* What a script that succeeded wrote to standard error, or NULL. */
json_t *script_warnings(const CommandReport *report);
