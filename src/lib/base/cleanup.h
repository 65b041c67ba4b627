/* cleanup.h: variables that release what they own when their scope ends. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define auto_cleanup(function) __attribute__((cleanup(function)))

/* Defines functionp(), which auto_cleanup() can call for a pointer of that type. */
#define DEFINE_CLEANUP(type, function)                                                                       \
        static inline void function##p(__typeof__(type) *pointer) {                                          \
                if (*pointer)                                                                                \
                        function(*pointer);                                                                  \
        }

static inline void freep(void *pointer) {
        free(*(void **) pointer);
}

static inline void fd_close(int *fd) {
        if (*fd < 0)
                return;

        int saved = errno;
        (void) close(*fd);
        errno = saved;
        *fd = -EBADF;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

#define auto_free auto_cleanup(freep)
#define auto_fd auto_cleanup(fd_close)
#define auto_json auto_cleanup(json_decrefp)
#define auto_file auto_cleanup(fclosep)
#define auto_dir auto_cleanup(closedirp)

/* Move ownership out of a variable. */
#define TAKE_PTR(variable)                                                                                   \
        ({                                                                                                   \
                __typeof__(variable) taken_ = (variable);                                                    \
                (variable) = NULL;                                                                           \
                taken_;                                                                                      \
        })

#define TAKE_FD(variable)                                                                                    \
        ({                                                                                                   \
                int taken_ = (variable);                                                                     \
                (variable) = -EBADF;                                                                         \
                taken_;                                                                                      \
        })
