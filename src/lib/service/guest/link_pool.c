/* link_pool.c: a hash table of idle connections, and one timer that closes them in the order of their age. */
#include "lib/service/guest/link_pool.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "lib/task/task.h"

/* This is short, because an idle connection holds a process in its guest, keeps the network namespace of a VM
 * that has gone, and blocks a server that takes one connection at a time. */
#define IDLE_TIMEOUT (2 * SEC)
#define TIMER_ACCURACY (250 * MSEC)
#define LINKS_MAX 4096
#define BUCKETS 1024

typedef struct IdleLink {
        LIST_ENTRY(IdleLink) in_bucket;
        TAILQ_ENTRY(IdleLink) by_age;
        Name name;
        int fd;
        usec_t closes_at;
} IdleLink;

struct LinkPool {
        LIST_HEAD(Bucket, IdleLink) buckets[BUCKETS]; /* Each has its newest first. */
        TAILQ_HEAD(, IdleLink) all;                   /* The oldest first. */
        size_t count;
        sd_event_source *timer; /* On while there are links. */
};

static struct Bucket *bucket_of(LinkPool *pool, const Name *name) {
        return &pool->buckets[text_hash(name->text) % BUCKETS];
}

/* Returns its descriptor. */
static int remove_link(LinkPool *pool, IdleLink *link) {
        auto_free IdleLink *owned = link;

        LIST_REMOVE(owned, in_bucket);
        TAILQ_REMOVE(&pool->all, owned, by_age);
        pool->count--;
        return owned->fd;
}

static int arm_timer(LinkPool *pool, usec_t time) {
        int r = sd_event_source_set_time(pool->timer, (uint64_t) time);

        return r < 0 ? r : sd_event_source_set_enabled(pool->timer, SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *, uint64_t, void *userdata) {
        LinkPool *pool = userdata;

        for (IdleLink *next, *link = TAILQ_FIRST(&pool->all); link; link = next) {
                next = TAILQ_NEXT(link, by_age);
                if (link->closes_at > monotonic())
                        return arm_timer(pool, link->closes_at);
                close(remove_link(pool, link));
        }
        return 0;
}

int link_pool_new(LinkPool **ret) {
        LinkPool *pool = *ret = calloc(1, sizeof(LinkPool));
        if (!pool)
                return -ENOMEM;

        TAILQ_INIT(&pool->all);
        return sd_event_add_time(task_event(), &pool->timer, CLOCK_MONOTONIC, 0, TIMER_ACCURACY, on_timer,
                                 pool);
}

Name link_name(const LinkTarget *target, const char *use) {
        Name name;

        text_set(name.text, "%s %" PRId64 " %s", target->sandbox.text, target->generation, use);
        return name;
}

void link_pool_put(LinkPool *pool, const Name *name, int *fd) {
        IdleLink *link = pool ? malloc(sizeof(IdleLink)) : NULL;
        if (!link)
                return;

        *link = (IdleLink) { .name = *name, .fd = TAKE_FD(*fd), .closes_at = after(IDLE_TIMEOUT) };
        if (pool->count == LINKS_MAX)
                close(remove_link(pool, TAILQ_FIRST(&pool->all)));
        if (sd_event_source_get_enabled(pool->timer, NULL) == 0)
                (void) arm_timer(pool, link->closes_at);

        LIST_INSERT_HEAD(bucket_of(pool, name), link, in_bucket);
        TAILQ_INSERT_TAIL(&pool->all, link, by_age);
        pool->count++;
}

int link_pool_take(LinkPool *pool, const Name *name) {
        for (IdleLink *next, *link = pool ? LIST_FIRST(bucket_of(pool, name)) : NULL; link; link = next) {
                next = LIST_NEXT(link, in_bucket);
                if (!streq(link->name.text, name->text))
                        continue;

                auto_fd int fd = remove_link(pool, link);
                char byte;
                if (recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN)
                        return TAKE_FD(fd);
        }
        return -ENOENT;
}

void link_pool_close(LinkPool *pool, const Name *name) {
        for (int fd; (fd = link_pool_take(pool, name)) >= 0;)
                close(fd);
}
