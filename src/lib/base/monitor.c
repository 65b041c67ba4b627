/* monitor.c: a mutex, and each thread's count of how often it has entered. */
#include "lib/base/monitor.h"

#include <pthread.h>

/* It is held for less time than a sleep in the kernel takes, so a thread spins a little first. */
static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static thread_local unsigned entries;

bool monitor_enter(void) {
        if (entries++ == 0)
                pthread_mutex_lock(&mutex);
        return true;
}

void monitor_leave(const bool *) {
        if (--entries == 0)
                pthread_mutex_unlock(&mutex);
}

unsigned monitor_suspend(void) {
        unsigned depth = entries;

        entries = 0;
        if (depth > 0)
                pthread_mutex_unlock(&mutex);
        return depth;
}

void monitor_resume(unsigned depth) {
        if (depth > 0)
                pthread_mutex_lock(&mutex);
        entries = depth;
}
