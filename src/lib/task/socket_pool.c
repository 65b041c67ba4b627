/* socket_pool.c: a hash table of idle connections, and one timer that closes them in the order of their age.
 */
#include "lib/task/socket_pool.h"

#include <sys/socket.h>

#include "lib/task/task.h"

/* This is short, because an idle connection into a guest holds a process there, keeps the network namespace
 * of a VM that has gone, and blocks a server that takes one connection at a time. */
#define IDLE_TIMEOUT (2 * SEC)
#define TIMER_ACCURACY (250 * MSEC)
#define SOCKETS_MAX 4096
#define BUCKETS 1024

typedef struct IdleSocket {
        LIST_ENTRY(IdleSocket) in_bucket;
        TAILQ_ENTRY(IdleSocket) by_age;
        Name name;
        int fd;
        usec_t closes_at;
} IdleSocket;

struct SocketPool {
        LIST_HEAD(Bucket, IdleSocket) buckets[BUCKETS]; /* Each has its newest first. */
        TAILQ_HEAD(, IdleSocket) all;                   /* The oldest first. */
        size_t count;
        sd_event_source *timer; /* On while there are sockets. */
};

static struct Bucket *bucket_of(SocketPool *pool, const Name *name) {
        return &pool->buckets[text_hash(name->text) % BUCKETS];
}

/* Returns its descriptor. */
static int remove_socket(SocketPool *pool, IdleSocket *idle) {
        auto_free IdleSocket *owned = idle;

        LIST_REMOVE(owned, in_bucket);
        TAILQ_REMOVE(&pool->all, owned, by_age);
        pool->count--;
        return owned->fd;
}

static int arm_timer(SocketPool *pool, usec_t time) {
        int r = sd_event_source_set_time(pool->timer, (uint64_t) time);

        return r < 0 ? r : sd_event_source_set_enabled(pool->timer, SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *, uint64_t, void *userdata) {
        SocketPool *pool = userdata;

        for (IdleSocket *next, *idle = TAILQ_FIRST(&pool->all); idle; idle = next) {
                next = TAILQ_NEXT(idle, by_age);
                if (idle->closes_at > monotonic())
                        return arm_timer(pool, idle->closes_at);
                close(remove_socket(pool, idle));
        }
        return 0;
}

int socket_pool_new(SocketPool **ret) {
        SocketPool *pool = *ret = calloc(1, sizeof(SocketPool));
        if (!pool)
                return -ENOMEM;

        TAILQ_INIT(&pool->all);
        return sd_event_add_time(task_event(), &pool->timer, CLOCK_MONOTONIC, 0, TIMER_ACCURACY, on_timer,
                                 pool);
}

void socket_pool_put(SocketPool *pool, const Name *name, int *fd) {
        IdleSocket *idle = pool ? malloc(sizeof(IdleSocket)) : NULL;
        if (!idle)
                return;

        *idle = (IdleSocket) { .name = *name, .fd = TAKE_FD(*fd), .closes_at = after(IDLE_TIMEOUT) };
        if (pool->count == SOCKETS_MAX)
                close(remove_socket(pool, TAILQ_FIRST(&pool->all)));
        if (sd_event_source_get_enabled(pool->timer, NULL) == 0)
                (void) arm_timer(pool, idle->closes_at);

        LIST_INSERT_HEAD(bucket_of(pool, name), idle, in_bucket);
        TAILQ_INSERT_TAIL(&pool->all, idle, by_age);
        pool->count++;
}

int socket_pool_take(SocketPool *pool, const Name *name) {
        for (IdleSocket *next, *idle = pool ? LIST_FIRST(bucket_of(pool, name)) : NULL; idle; idle = next) {
                next = LIST_NEXT(idle, in_bucket);
                if (!streq(idle->name.text, name->text))
                        continue;

                auto_fd int fd = remove_socket(pool, idle);
                char byte;
                if (recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN)
                        return TAKE_FD(fd);
        }
        return -ENOENT;
}

void socket_pool_close(SocketPool *pool, const Name *name) {
        for (int fd; (fd = socket_pool_take(pool, name)) >= 0;)
                close(fd);
}
