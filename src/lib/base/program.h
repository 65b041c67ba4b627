/* program.h: running another program and waiting for it. It blocks, so it is not for the daemons.
 * A failure's fault quotes the end of what the program said. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/fault.h"

/* Where a program finds its secret. A command line is no place for one: anyone can read it. */
#define SECRET_FD "3"
#define SECRET_PATH "/proc/self/fd/" SECRET_FD

typedef struct Program {
        const char *const *argv;
        const char *input, *secret;
        int in, out;    /* Borrowed descriptors, in place of input and output; zero for none. */
        Buffer *output; /* Gets a NUL at its end, which its size does not count. */
        uid_t uid;      /* The user and group to run as; zero leaves them. */

        /* Optional. It is called as the program starts and ten times a second after that. An error from it
         * kills the program, and is the result. */
        int (*watch)(Fault *fault);

        pid_t pid;
        int captured, errors;
} Program;

#define ARGV(...) ((const char *const[]) { __VA_ARGS__, NULL })

int program_start(Program *program, Fault *fault);
int program_finish(Program *program, Fault *fault);
int program_run(Program *program, Fault *fault);

/* Joins the programs with pipes. The fault is that of the first one that did not merely lose its reader. */
int program_pipeline(Program *programs, size_t count, Fault *fault);

#define RUN(fault, ...) program_run(&(Program) { .argv = ARGV(__VA_ARGS__) }, (fault))
#define RUN_FED(fault, text, ...)                                                                            \
        program_run(&(Program) { .argv = ARGV(__VA_ARGS__), .input = (text) }, (fault))
#define RUN_INTO(fault, buffer, ...)                                                                         \
        program_run(&(Program) { .argv = ARGV(__VA_ARGS__), .output = (buffer) }, (fault))

/* For a step whose failure changes nothing that follows. True if it worked. */
#define ATTEMPT(...) (RUN(&(Fault) {}, __VA_ARGS__) >= 0)
