/* place.c: the "place" call, which is a recipe's COPY. It unpacks a tar into a staging directory, and moves
 * what the sources name to the destination. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "agent/files/files.h"
#include "agent/process/spawn.h"
#include "lib/base/text.h"
#include "lib/tar/tar.h"

#define STAGE "/.space-copy"
#define PATH_SIZE (2 * (size_t) PATH_MAX)

typedef struct Placing {
        Helper *helper;
        uid_t uid; /* With both at -1, the files are root's. */
        gid_t gid;
        char from[PATH_SIZE], to[PATH_SIZE]; /* Extended in place. */
} Placing;

static int adjust(const Placing *placing, const struct stat *status, const char *path) {
        if (lchown(path, placing->uid == (uid_t) -1 ? status->st_uid : placing->uid,
                   placing->gid == (gid_t) -1 ? status->st_gid : placing->gid) < 0)
                return negative_errno();
        return S_ISLNK(status->st_mode)
                       ? 0
                       : checked(chmod(path, (mode_t) field_int_or(placing->helper->request, "mode",
                                                                   status->st_mode & 07777)));
}

/* A directory that is there already keeps its owner and its mode. */
static int merge(Placing *placing) {
        size_t from_length = strlen(placing->from), to_length = strlen(placing->to);
        auto_free struct dirent **names = NULL;
        struct stat status;

        /* An earlier source may have matched this file too, and moved it. */
        if (lstat(placing->from, &status) < 0)
                return errno == ENOENT ? 0 : negative_errno();

        if (!S_ISDIR(status.st_mode)) {
                int r = adjust(placing, &status, placing->from);
                return r < 0 ? r : checked(rename(placing->from, placing->to));
        }

        int r = mkdir(placing->to, 0755) >= 0 ? adjust(placing, &status, placing->to)
                : errno == EEXIST             ? 0
                                              : negative_errno();
        int count = r < 0 ? r : checked(scandir(placing->from, &names, is_entry, alphasort));
        r = MIN(count, 0);
        for (int i = 0; i < count; i++) {
                auto_free struct dirent *name = names[i];

                if (r < 0)
                        continue;
                text_format(placing->from + from_length, PATH_SIZE - from_length, "/%s", name->d_name);
                text_format(placing->to + to_length, PATH_SIZE - to_length, "/%s", name->d_name);
                r = merge(placing);
        }
        return r;
}

static json_t *place_matches(Placing *placing, const glob_t *matches) {
        const char *destination = field_text_or(placing->helper->request, "destination", "/");
        bool goes_inside = matches->gl_pathc > 1 || destination[strlen(destination) - 1] == '/' ||
                           is_directory(destination);

        for (size_t i = 0; i < matches->gl_pathc; i++) {
                const char *name = strrchr(text_set(placing->from, "%s", matches->gl_pathv[i]), '/');
                struct stat status;

                text_set(placing->to, "%s%s", destination,
                         goes_inside && lstat(placing->from, &status) >= 0 && !S_ISDIR(status.st_mode) ? name
                                                                                                       : "");
                int r = make_parents_for(placing->to, placing->uid, placing->gid);
                if (r >= 0)
                        r = merge(placing);
                if (r < 0)
                        return helper_failure(r, "copy to", placing->to);
        }
        return json_object();
}

/* Returns the reply for a failure, or NULL. */
static json_t *find_sources(Helper *helper, glob_t *matches) {
        for_each_text(source, field(helper->request, "sources")) {
                char pattern[PATH_SIZE + sizeof(STAGE)], below[PATH_SIZE];

                helper_resolve(helper, text_set(pattern, "/%s", source), below);
                if (glob(text_set(pattern, STAGE "%s", streq(below, "/") ? "" : below),
                         GLOB_NOESCAPE | (matches->gl_pathc > 0 ? GLOB_APPEND : 0), NULL, matches) != 0)
                        return helper_failure(-ENOENT, "find", source);
        }
        return NULL;
}

static json_t *unpack_and_place(Placing *placing) {
        Helper *helper = placing->helper;
        Tar tar = { helper_receive_data, .userdata = helper };
        auto_cleanup(globfree) glob_t matches = {};

        int r = mkdir(STAGE, 0755) < 0 ? negative_errno() : helper_send(helper, json_object());
        if (r >= 0)
                r = tar_unpack(&tar, STAGE);
        if (r < 0)
                return tar_failure(r, &tar, "unpack", "the files");

        /* The host reads only once it has sent everything. */
        while (helper_receive_data(helper, &(const void *) { NULL }) > 0)
                continue;

        json_t *reply = find_sources(helper, &matches);
        return reply ? reply : place_matches(placing, &matches);
}

json_t *work_place(Helper *helper) {
        const char *name = field_text(helper->request, "owner");
        const struct passwd *owner = name ? find_user(name) : NULL;

        if (name && !owner)
                return unknown_user(name);

        json_t *reply = unpack_and_place(&(Placing) { helper, owner ? owner->pw_uid : (uid_t) -1,
                                                      .gid = owner ? owner->pw_gid : (gid_t) -1 });
        (void) remove_tree(STAGE);
        return reply;
}
