/* socket_pool.c: a hash table of idle connections, and one task that closes them in the order of their age.
 */
#include "lib/task/socket_pool.h"

#include <sys/socket.h>

#include "lib/base/monitor.h"
#include "lib/task/task.h"

/* This is short, because an idle connection into a guest holds a process there, keeps the network namespace
 * of a VM that has gone, and blocks a server that takes one connection at a time. */
#define IDLE_TIMEOUT (2 * SEC)
#define BATCH_TIME (250 * MSEC) /* Those that expire within it are closed together. */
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
        Task *sleeping_task; /* While there are no sockets. */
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

static void close_old_forever(void *userdata) {
        SocketPool *pool = userdata;
        IN_MONITOR;

        for (;;) {
                IdleSocket *oldest = TAILQ_FIRST(&pool->all);

                if (!oldest) {
                        pool->sleeping_task = task_current();
                        (void) task_park(NEVER);
                } else if (oldest->closes_at > monotonic())
                        (void) task_park(oldest->closes_at + BATCH_TIME);
                else
                        close(remove_socket(pool, oldest));
        }
}

int socket_pool_new(SocketPool **ret) {
        SocketPool *pool = *ret = calloc(1, sizeof(SocketPool));
        if (!pool)
                return -ENOMEM;

        TAILQ_INIT(&pool->all);
        return task_spawn(close_old_forever, pool, NULL);
}

void socket_pool_put(SocketPool *pool, const Name *name, int *fd) {
        IdleSocket *idle = pool ? malloc(sizeof(IdleSocket)) : NULL;
        if (!idle)
                return;

        *idle = (IdleSocket) { .name = *name, .fd = TAKE_FD(*fd), .closes_at = after(IDLE_TIMEOUT) };

        IN_MONITOR;
        if (pool->count == SOCKETS_MAX)
                close(remove_socket(pool, TAILQ_FIRST(&pool->all)));
        task_wake(TAKE_PTR(pool->sleeping_task));

        LIST_INSERT_HEAD(bucket_of(pool, name), idle, in_bucket);
        TAILQ_INSERT_TAIL(&pool->all, idle, by_age);
        pool->count++;
}

static int take_newest(SocketPool *pool, const Name *name) {
        IN_MONITOR;
        IdleSocket *idle;

        LIST_FOREACH(idle, bucket_of(pool, name), in_bucket)
                if (streq(idle->name.text, name->text))
                        return remove_socket(pool, idle);
        return -ENOENT;
}

int socket_pool_take(SocketPool *pool, const Name *name) {
        for (int fd; pool && (fd = take_newest(pool, name)) >= 0; close(fd))
                if (recv(fd, &(char) {}, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN)
                        return fd;
        return -ENOENT;
}

void socket_pool_close(SocketPool *pool, const Name *name) {
        for (int fd; (fd = socket_pool_take(pool, name)) >= 0;)
                close(fd);
}
