/* thread.c: starts a thread, and waits on an eventfd for it to end. */
#include "lib/task/thread.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/task/task.h"

typedef struct Work {
        void (*function)(void *userdata);
        void *userdata;
        int done;
} Work;

static void *run(void *userdata) {
        const Work *work = userdata;

        work->function(work->userdata);
        (void) eventfd_write(work->done, 1);
        return NULL;
}

int task_run_on_thread(void (*function)(void *userdata), void *userdata) {
        auto_fd int done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        Work work = { function, userdata, done };
        pthread_t thread;

        int r = done < 0 ? negative_errno() : -pthread_create(&thread, NULL, run, &work);
        if (r < 0)
                return r;

        /* If the wait fails, the join blocks. */
        for (eventfd_t count; r >= 0 && eventfd_read(done, &count) < 0;)
                r = task_wait_fd(done, EPOLLIN, NEVER);
        return -pthread_join(thread, NULL);
}
