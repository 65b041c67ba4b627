/* stack.c: maps stacks, and keeps a list of free ones that shrinks when they are not needed. */
#include "lib/task/stack.h"

#include <sys/mman.h>

#include "lib/task/task.h"

#define GUARD_SIZE (64 * KIB)
#define FREE_STACKS_MAX 2048
#define TRIM_INTERVAL SEC

static thread_local char *free_stacks[FREE_STACKS_MAX];
static thread_local size_t n_free;
static thread_local size_t n_unneeded; /* The fewest that were free since the last trim. */
static thread_local sd_event_source *trim_timer;

static void unmap(char *stack) {
        munmap(stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
}

char *stack_acquire(void) {
        if (n_free > 0) {
                n_free--;
                n_unneeded = MIN(n_unneeded, n_free);
                return free_stacks[n_free];
        }

        char *mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
        if (mapping == MAP_FAILED)
                return NULL;
        if (mprotect(mapping, GUARD_SIZE, PROT_NONE) >= 0)
                return mapping + GUARD_SIZE;

        unmap(mapping + GUARD_SIZE);
        return NULL;
}

static int arm_trim_timer(void) {
        int r = sd_event_source_set_time(trim_timer, (uint64_t) after(TRIM_INTERVAL));

        return r < 0 ? r : sd_event_source_set_enabled(trim_timer, SD_EVENT_ONESHOT);
}

void stack_release(char *stack) {
        if (!stack)
                return;
        if (!trim_timer || n_free == FREE_STACKS_MAX) {
                unmap(stack);
                return;
        }

        free_stacks[n_free++] = stack;
        if (sd_event_source_get_enabled(trim_timer, NULL) == 0)
                (void) arm_trim_timer();
}

static int trim(sd_event_source *, uint64_t, void *) {
        for (; n_unneeded > 0; n_unneeded--)
                unmap(free_stacks[--n_free]);

        n_unneeded = n_free;
        return n_free > 0 ? arm_trim_timer() : 0;
}

int stacks_keep_warm(void) {
        return sd_event_add_time(task_event(), &trim_timer, CLOCK_MONOTONIC, 0, 0, trim, NULL);
}
