/* adopt.c: the "adopt" call, which makes an unpacked OCI image the guest's root and gives it what a sandbox
 * needs. It runs no program of the image, which may have none. */
#include <ftw.h>
#include <grp.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/files.h"
#include "agent/spawn.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/egress/trust.h"

#define FIRST_ID 1000
#define RED_HAT_BUNDLE "/etc/pki/tls/certs/ca-bundle.crt"

static int is_replaceable(const struct dirent *entry) {
        return !STR_IN_SET(entry->d_name, ".", "..", "dev", "proc", "sys", "run", "lost+found");
}

/* With a destination it moves each entry there, and without one removes it. */
static int empty_directory(const char *directory, const char *destination, const char *spared) {
        auto_free struct dirent **names = NULL;
        int count = checked(scandir(directory, &names, is_replaceable, NULL)), r = MIN(count, 0);

        for (int i = 0; i < count; i++) {
                auto_free struct dirent *name = names[i];
                const char *path = FORMAT("%s/%s", streq(directory, "/") ? "" : directory, name->d_name);

                if (r >= 0 && !streq(path, spared))
                        r = destination ? checked(rename(path, FORMAT("%s/%s", destination, name->d_name)))
                                        : remove_tree(path);
        }
        return r;
}

/* The image is "rootfs" in a directory at the top, which goes too. */
static int replace_root(const char *holder) {
        (void) umount2("/lib/modules", MNT_DETACH);

        int r = empty_directory("/", NULL, holder);
        if (r >= 0)
                r = empty_directory(FORMAT("%s/rootfs", holder), "", NULL);
        return r < 0 ? r : remove_tree(holder);
}

static int put(const char *path, int flags, mode_t mode, const char *text) {
        int r = make_parents(path);
        auto_fd int fd = r < 0 ? r : checked(open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, mode));

        return fd < 0 ? fd : write_all(fd, text, strlen(text));
}

static int replace(const char *path, mode_t mode, const char *text) {
        (void) unlink(path);
        return put(path, O_EXCL, mode, text);
}

static int add_account(const char *name) {
        unsigned id = FIRST_ID;

        if (find_user(name))
                return 0;
        if (!text_is_made_of(name, LETTERS DIGITS "_-", 1, 32))
                return -EINVAL;
        while (find_account(FORMAT("%u", id)) || find_group(FORMAT("%u", id)))
                id++;

        int r = file_exists("/etc/passwd") ? 0
                                           : put("/etc/passwd", 0, 0644, "root:x:0:0:root:/root:/bin/sh\n");
        if (r >= 0)
                r = put("/etc/passwd", O_APPEND, 0644,
                        FORMAT("%s:x:%u:%u::/home/%s:%s\n", name, id, id, name,
                               file_exists("/bin/bash") ? "/bin/bash" : "/bin/sh"));
        if (r >= 0 && !find_group(name))
                r = put("/etc/group", O_APPEND, 0644, FORMAT("%s:x:%u:\n", name, id));
        if (r >= 0 && file_exists("/etc/shadow"))
                r = put("/etc/shadow", O_APPEND, 0600, FORMAT("%s:!:20000::::::\n", name));
        if (r >= 0)
                r = replace(FORMAT("/etc/sudoers.d/%s", name), 0440,
                            FORMAT("%s ALL=(ALL:ALL) NOPASSWD: ALL\n", name));
        if (r >= 0)
                r = make_parents(FORMAT("/home/%s/", name));
        return r < 0 ? r : checked(chown(FORMAT("/home/%s", name), id, id));
}

/* A container gets these from its runtime. */
static int furnish(void) {
        if (mkdir("/tmp", 0) >= 0)
                (void) chmod("/tmp", 01777);
        (void) mkdir("/root", 0700);
        (void) make_parents("/lib/modules/");
        if (file_exists(RED_HAT_BUNDLE) && make_parents(GUEST_BUNDLE) >= 0)
                (void) !symlink(RED_HAT_BUNDLE, GUEST_BUNDLE);

        int r = replace("/etc/resolv.conf", 0644, "nameserver " HOST_ADDRESS "\n");
        return r < 0 ? r
                     : replace("/etc/hosts", 0644,
                               "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n");
}

json_t *work_adopt(Helper *helper) {
        const char *holder = field_text(helper->request, "holder");

        int r = holder ? replace_root(holder) : 0;
        if (r >= 0 && holder)
                r = furnish();
        if (r >= 0)
                r = add_account(field_text_or(helper->request, "account", "user"));
        if (r >= 0)
                r = replace(
                        "/etc/profile.d/00-space-path.sh", 0644,
                        "# /etc/profile resets the PATH that the template or the caller gave.\n[ -z \"${" GIVEN_PATH
                        ":-}\" ] || export PATH=\"$" GIVEN_PATH "\"\n");
        return r < 0 ? helper_failure(r, "prepare", "the image") : json_object();
}
