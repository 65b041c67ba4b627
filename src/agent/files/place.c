/* place.c: the "place" call, which is a Dockerfile's COPY. It unpacks a tar into a staging directory, and
 * moves what the sources name to the destination. If asked, it sends back all that it placed, without the
 * times, for the host to hash. */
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
        uid_t uid; /* With both at -1, the archive's owners are kept. */
        gid_t gid;
        char from[PATH_SIZE], to[PATH_SIZE]; /* Extended in place. */
} Placing;

static int describe(Placing *placing, const struct stat *status) {
        static char piece[FRAME_OUTPUT_MAX];

        if (!field_bool(placing->helper->request, "describe"))
                return 0;

        ssize_t size = (ssize_t) strlen(text_set(piece, "%o %lld %s", status->st_mode,
                                                 S_ISDIR(status->st_mode) ? 0LL : (long long) status->st_size,
                                                 placing->from));
        auto_fd int fd = S_ISREG(status->st_mode) ? open(placing->from, O_RDONLY | O_CLOEXEC) : -EBADF;

        size += 1 + MAX(readlink(placing->from, piece + size + 1, PATH_MAX), 0);
        while (size > 0 && (size = helper_send_data(placing->helper, piece, (size_t) size)) >= 0)
                size = fd < 0 ? 0 : checked(read(fd, piece, sizeof(piece)));
        return (int) size;
}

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

        int r = describe(placing, &status);
        if (r >= 0 && !S_ISDIR(status.st_mode)) {
                r = adjust(placing, &status, placing->from);
                return r < 0 ? r : checked(rename(placing->from, placing->to));
        }
        if (r >= 0)
                r = mkdir(placing->to, 0755) >= 0 ? adjust(placing, &status, placing->to)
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

json_t *find_sources(Helper *helper, const char *top, glob_t *matches) {
        for_each_text(source, field(helper->request, "sources")) {
                char pattern[PATH_SIZE + sizeof(STAGE)], below[PATH_SIZE];

                helper_resolve(helper, text_set(pattern, "/%s", source), below);
                if (glob(text_set(pattern, "%s%s", top, streq(below, "/") ? "" : below),
                         GLOB_NOESCAPE | (matches->gl_pathc > 0 ? GLOB_APPEND : 0), NULL, matches) != 0)
                        return helper_failure(-ENOENT, "find", source);
        }
        return NULL;
}

static json_t *unpack_and_place(Placing *placing) {
        Helper *helper = placing->helper;
        Tar tar = { helper_receive_data, .userdata = helper,
                    .keeps_owners = field_bool(helper->request, "keep_owners") };
        auto_cleanup(globfree) glob_t matches = {};

        int r = mkdir(STAGE, 0755) < 0 ? negative_errno() : helper_send(helper, json_object());
        if (r >= 0)
                r = tar_unpack(&tar, STAGE);
        if (r < 0)
                return tar_failure(r, &tar, "unpack", "the files");

        /* The host reads only once it has sent everything. */
        while (helper_receive_data(helper, &(const void *) { NULL }) > 0)
                continue;

        json_t *reply = find_sources(helper, STAGE, &matches);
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
