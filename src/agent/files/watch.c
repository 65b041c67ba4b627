/* watch.c: recursive watches on top of inotify, which watches single directories, and the "watch" call. */
#include "agent/files/watch.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "agent/files/files.h"
#include "lib/base/text.h"

#define EVENTS (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_EXCL_UNLINK | IN_ONLYDIR)

bool path_matches_any(const char *path, const json_t *globs) {
        for_each_text(glob, globs) {
                const char *anywhere = startswith(glob, "**/"), *pattern = anywhere ? anywhere : glob;

                for (const char *rest = path; rest;
                     rest = anywhere || !strchr(glob, '/') ? startswith(strchr(rest, '/'), "/") : NULL)
                        if (fnmatch(pattern, rest, FNM_LEADING_DIR) == 0)
                                return true;
        }
        return false;
}

static char *path_join(char out[PATH_MAX], const char *directory, const char *name) {
        return text_format(out, PATH_MAX, "%s%s%s", directory,
                           directory[0] && name[0] && !streq(directory, "/") ? "/" : "", name);
}

#define FOUND_KEY(descriptor, name) FORMAT("%d/%s", (descriptor), (name))

/* A new directory may be filled before it is watched, so what is found in it counts as created. */
static int add_directory(Watch *watch, const char *root, const char *path, bool is_new) {
        auto_free char *whole = malloc(PATH_MAX), *below = malloc(PATH_MAX);

        if (!whole || !below)
                return -ENOMEM;

        int r = checked(inotify_add_watch(watch->fd, path_join(whole, root, path),
                                          EVENTS | (path[0] ? IN_DONT_FOLLOW : 0)));
        if (r < 0)
                return r;

        int descriptor = r;
        json_object_set_new(
                watch->directories, FORMAT("%d", descriptor),
                json_pack("{so so}", "root", json_string_nocheck(root), "path", json_string_nocheck(path)));

        auto_dir DIR *directory = watch->recursive ? opendir(whole) : NULL;
        for (const struct dirent *entry; directory && r != -ENOSPC && (entry = readdir(directory));) {
                if (!is_entry(entry) || startswith(entry->d_name, REPLACEMENT_PREFIX) ||
                    path_matches_any(path_join(below, path, entry->d_name), watch->excluded))
                        continue;
                if (is_new) {
                        json_object_set_new_nocheck(watch->found, FOUND_KEY(descriptor, entry->d_name),
                                                    json_true());
                        watch->report(watch, root, below, "created");
                }
                if (entry->d_type == DT_DIR)
                        r = add_directory(watch, root, below, is_new);
        }
        return r == -ENOSPC ? r : 0;
}

int watch_add_root(Watch *watch, const char *root) {
        if (!watch->directories) {
                watch->directories = json_object();
                watch->found = json_object();
                watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        }
        return watch->fd < 0 ? negative_errno() : add_directory(watch, root, "", false);
}

/* Stops watching a directory and all below it. If it has moved within the watch, it is added again under its
 * new name. */
static void forget_directory(Watch *watch, const char *root, const char *path) {
        const char *key;
        json_t *directory;
        void *next;

        json_object_foreach_safe(watch->directories, next, key, directory) {
                const char *rest = startswith(field_text(directory, "path"), path);
                int64_t descriptor;

                if (field_is(directory, "root", root) && rest && (rest[0] == '/' || rest[0] == '\0') &&
                    parse_decimal(key, INT_MAX, &descriptor) >= 0) {
                        (void) inotify_rm_watch(watch->fd, (int) descriptor);
                        json_object_del(watch->directories, key);
                }
        }
}

static const char *kind_of(const Watch *watch, const struct inotify_event *event) {
        if (event->mask & IN_MOVED_TO)
                return event->cookie == watch->hidden_move ? "modified" : "created";
        return event->mask & IN_CREATE       ? "created"
               : event->mask & IN_MODIFY     ? "modified"
               : event->mask & IN_DELETE     ? "removed"
               : event->mask & IN_MOVED_FROM ? "renamed"
                                             : "chmod";
}

/* The kernel reports a file that has no name yet as "#<inode>". */
static bool is_about_nameless_file(const struct inotify_event *event, const char *root, const char *path) {
        char whole[PATH_MAX];

        return (event->mask & (IN_ATTRIB | IN_MODIFY)) &&
               text_is_made_of(startswith(event->name, "#"), DIGITS, 1, NAME_MAX) &&
               faccessat(AT_FDCWD, path_join(whole, root, path), F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

/* What is made after its directory is watched and before it is listed is both found and queued. The first
 * event on a name says which it was: after any other than its creation, a creation is a new one. */
static bool was_found(Watch *watch, const struct inotify_event *event) {
        return json_object_del(watch->found, FOUND_KEY(event->wd, event->name)) == 0 &&
               (event->mask & IN_CREATE);
}

static void handle(Watch *watch, const struct inotify_event *event) {
        auto_json json_t *directory = json_incref(field(watch->directories, FORMAT("%d", event->wd)));
        const char *root = field_text(directory, "root");
        char path[PATH_MAX];

        if (event->mask & IN_Q_OVERFLOW)
                watch->report(watch, "", "", "overflow");
        if (event->mask & IN_IGNORED)
                json_object_del(watch->directories, FORMAT("%d", event->wd));
        if (!directory || event->len == 0 ||
            path_matches_any(path_join(path, field_text(directory, "path"), event->name), watch->excluded) ||
            is_about_nameless_file(event, root, path) || was_found(watch, event))
                return;
        if (startswith(event->name, REPLACEMENT_PREFIX)) {
                watch->hidden_move = event->cookie;
                return;
        }

        watch->report(watch, root, path, kind_of(watch, event));
        if (!watch->recursive || !(event->mask & IN_ISDIR))
                return;
        if (event->mask & IN_MOVED_FROM)
                forget_directory(watch, root, path);
        if ((event->mask & (IN_CREATE | IN_MOVED_TO)) &&
            add_directory(watch, root, path, event->mask & IN_CREATE) == -ENOSPC)
                watch->report(watch, "", "", "overflow");
}

void watch_drain(Watch *watch) {
        static alignas(struct inotify_event) char events[256 * KIB];
        ssize_t size = read(watch->fd, events, sizeof(events));

        for (const char *next = events; next < events + size;) {
                const struct inotify_event *event = (const struct inotify_event *) next;

                handle(watch, event);
                next += sizeof(*event) + event->len;
        }

        int queued;
        if (ioctl(watch->fd, FIONREAD, &queued) >= 0 && queued == 0)
                json_object_clear(watch->found);
}

static void send_event(Watch *watch, const char *root, const char *path, const char *kind) {
        Helper *helper = watch->userdata;
        char whole[PATH_MAX];
        json_t *entry = NULL;

        if (field_bool(helper->request, "entries") && path[0])
                (void) describe_path(path_join(whole, root, path), &entry);
        (void) helper_send(helper, json_pack("{so so ss so*}", "root", name_to_json(root), "path",
                                             name_to_json(path), "kind", kind, "entry", entry));
}

json_t *work_watch(Helper *helper) {
        Watch watch = { .recursive = field_bool(helper->request, "recursive"),
                        .report = send_event,
                        .userdata = helper };

        int r = watch_add_root(&watch, helper->path);
        if (r >= 0)
                r = helper_send(helper, json_object());
        if (r < 0)
                return helper_failure(r, "watch", helper->path);

        struct pollfd ready[] = { { .fd = helper->fd, .events = POLLIN },
                                  { .fd = watch.fd, .events = POLLIN } };
        while (poll(ready, ELEMENTSOF(ready), -1) >= 0 && ready[0].revents == 0)
                watch_drain(&watch);
        return NULL;
}
